//! Generates Rust programs with many kinds of statics, compiles them, and runs them in Node.

use std::fmt::Write;
use std::fs;
use std::process::Command;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use serde_json::Value;
use wasmtint_tests::{create_node_command, run_command};

/// The size of the zero-initialized buffer in every program.
pub const BUFFER_BYTES: usize = 1 << 20;
const STATIC_COUNT: usize = 360;

/// A static, with the alignment and contents that its source code declares.
pub struct Static {
    pub alignment: usize,
    pub contents: Vec<u8>,
    /// The argument for which `get_address` returns its address. `None` if nothing refers to it.
    pub table_index: Option<usize>,
}

pub struct Program {
    source: String,
    pub statics: Vec<Static>,
}

/// The state of an instance.
pub struct Instance {
    /// The results of `get_address`.
    pub addresses: Vec<usize>,
    pub buffer_address: usize,
    pub memory: Vec<u8>,
}

impl Program {
    /// Mostly short strings, interleaved with zero-sized, unreferenced, aliased and over-aligned statics.
    pub fn generate(seed: u64) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut sample_below = |limit: usize| rng.next_u32() as usize % limit;
        let mut source = String::from("#![feature(asm_experimental_arch)]\n");
        let (mut statics, mut pointers) = (Vec::new(), Vec::new());
        let mut declare = |alignment: usize, contents: &str, pointer: Option<String>| {
            statics.push(Static {
                alignment,
                contents: contents.into(),
                table_index: pointer.is_some().then_some(pointers.len()),
            });
            pointers.extend(pointer);
        };
        for alignment in [1, 2, 4, 8, 16, 32, 64] {
            writeln!(source, "#[repr(align({alignment}))] struct Aligned{alignment}<const N: usize>([u8; N]);")
                .unwrap();
        }
        for index in 0..STATIC_COUNT {
            let name = format!("S{index:03}");
            let text: String = (0..9 + sample_below(12)).map(|_| char::from(b'a' + sample_below(26) as u8)).collect();
            let (variant, random_alignment) = (sample_below(40), 2 << sample_below(6));
            let (attribute, alignment, text) = match variant {
                0 => {
                    // An input segment with an unaligned symbol, and an aligned alias inside that symbol.
                    // LLVM overrides `.size` with the size of the declared type, so the two must agree.
                    let padding = "-".repeat(random_alignment - 1);
                    let outer_size = padding.len() + text.len();
                    writeln!(
                        source,
                        r#"std::arch::global_asm!(".section .rodata.{name},\"\",@", ".balign {random_alignment}", ".int8 1",
                            ".globl {name}", "{name}:", ".ascii \"{padding}\"", ".size {name}, {outer_size}",
                            ".globl {name}_ALIAS", "{name}_ALIAS:", ".ascii \"{text}\"", ".size {name}_ALIAS, {size}");
                        unsafe extern "C" {{ static {name}: [u8; {outer_size}]; static {name}_ALIAS: [u8; {size}]; }}"#,
                        size = text.len(),
                    )
                    .unwrap();
                    declare(1, &(padding + &text), Some(format!("(&raw const {name}).cast()")));
                    declare(random_alignment, &text, Some(format!("(&raw const {name}_ALIAS).cast()")));
                    continue;
                }
                1 => {
                    // From `-O2` on, the linker merges a C string with its suffix.
                    for text in [&text[..], &text[3..]] {
                        declare(1, text, Some(format!("c{text:?}.as_ptr().cast()")));
                    }
                    continue;
                }
                2 => ("", 1, ""),
                3 => ("", random_alignment, ""),
                4 => ("#[used]", 1, &text[..]),
                5 => ("#[used]", random_alignment, &text[..]),
                6..10 => ("", random_alignment, &text[..]),
                _ => ("", 1, &text[..]),
            };
            let length = text.len();
            writeln!(
                source,
                "{attribute} static {name}: Aligned{alignment}<{length}> = Aligned{alignment}(*b{text:?});"
            )
            .unwrap();
            declare(alignment, text, attribute.is_empty().then(|| format!("(&raw const {name}).cast()")));
        }
        let arms: String = (0..).zip(pointers).map(|(index, pointer)| format!("{index} => {pointer},\n")).collect();
        write!(
            source,
            r#"static mut BUFFER: [u8; {BUFFER_BYTES}] = [0; {BUFFER_BYTES}];
            #[unsafe(no_mangle)] extern "C" fn get_buffer() -> *mut u8 {{ (&raw mut BUFFER).cast() }}
            #[unsafe(no_mangle)] extern "C" fn format_number(number: u32) -> usize {{ format!("{{number:#x?}}").len() }}
            #[unsafe(no_mangle)] extern "C" fn get_address(index: usize) -> *const u8 {{
                match index {{ {arms} _ => std::ptr::null() }}
            }}"#
        )
        .unwrap();
        Self { source, statics }
    }

    /// Compiles the program with rustc and the space-separated `flags`.
    pub fn compile(&self, flags: &str) -> Vec<u8> {
        let directory = tempfile::tempdir().unwrap();
        fs::write(directory.path().join("program.rs"), &self.source).unwrap();
        let mut rustc = Command::new("rustc");
        // Only assembly can define an alias, and it is unstable on WebAssembly.
        rustc.env("RUSTC_BOOTSTRAP", "1").current_dir(&directory);
        rustc.args(["--edition=2024", "--crate-type=cdylib", "-Awarnings", "-Cstrip=debuginfo", "-Ccodegen-units=1"]);
        run_command(rustc.args(flags.split_whitespace()).arg("program.rs"));
        fs::read(directory.path().join("program.wasm")).unwrap()
    }
}

/// Instantiates each module. An imported, unshared memory is first filled with nonzero bytes.
pub fn instantiate_modules(modules: &[&[u8]], has_shared_memory: bool) -> Vec<Instance> {
    let directory = tempfile::tempdir().unwrap();
    let paths: Vec<_> = (0..modules.len()).map(|index| directory.path().join(index.to_string())).collect();
    paths.iter().zip(modules).for_each(|(path, module)| fs::write(path, module).unwrap());
    let output = run_command(
        create_node_command("tests/tests/data/instantiate.mjs").arg(has_shared_memory.to_string()).args(&paths),
    );
    let parse_instance = |(line, path): (&str, &std::path::PathBuf)| {
        let mut state: Value = serde_json::from_str(line).unwrap();
        Instance {
            addresses: serde_json::from_value(state["addresses"].take()).unwrap(),
            buffer_address: serde_json::from_value(state["bufferAddress"].take()).unwrap(),
            memory: fs::read(path.with_extension("memory")).unwrap(),
        }
    };
    let instances: Vec<_> = output.lines().zip(&paths).map(parse_instance).collect();
    assert_eq!(instances.len(), modules.len());
    instances
}

impl Instance {
    /// Asserts that every static has its declared contents and alignment, and returns the addresses.
    pub fn assert_statics(&self, program: &Program, context: &str) -> Vec<usize> {
        // The stack precedes the data, and `.bss` follows it.
        let data_start = self.memory.iter().position(|&byte| byte != 0).unwrap();
        let check_static = |(index, Static { alignment, contents, table_index }): (usize, &Static)| {
            let address = match table_index {
                Some(table_index) => self.addresses[*table_index],
                None => {
                    let offset = self.memory[data_start..].windows(contents.len()).position(|bytes| bytes == contents);
                    data_start + offset.unwrap_or_else(|| panic!("{context}: static {index} is missing"))
                }
            };
            assert_eq!(self.memory[address..][..contents.len()], contents[..], "{context}: contents of static {index}");
            assert_eq!(address % alignment, 0, "{context}: static {index} requires an alignment of {alignment}");
            address
        };
        program.statics.iter().enumerate().map(check_static).collect()
    }
}
