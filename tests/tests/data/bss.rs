//! A copy has the data segments that the linker writes without `--emit-relocs`, unless `.bss` must clear the memory.

use rayon::prelude::*;
use wasmparser::{KnownCustom, Name, Parser, Payload};
use wasmtint_core::{EmbedOptions, embed};
use wasmtint_engine::data::{LinkedModule, strip_link_metadata};
use wasmtint_tests::{create_message, create_test_key};

use crate::generator::{BUFFER_BYTES, Program, instantiate_modules};

const SHARED_MEMORY: &str =
    "-Clink-arg=--shared-memory -Clink-arg=--max-memory=16777216 -Clink-arg=--no-check-features";
const IMPORTED_MEMORY: &str = "-Clink-arg=--import-memory";

#[derive(Debug, Default, PartialEq)]
struct DataLayout {
    segment_sizes: Vec<usize>,
    segment_names: Vec<String>,
    data_count: Option<u32>,
}

fn parse_data_layout(module: &[u8]) -> DataLayout {
    let mut layout = DataLayout::default();
    for payload in Parser::new(0).parse_all(module) {
        match payload.unwrap() {
            Payload::DataCountSection { count, .. } => layout.data_count = Some(count),
            Payload::DataSection(segments) => {
                layout.segment_sizes.extend(segments.into_iter().map(|segment| segment.unwrap().data.len()));
            }
            Payload::CustomSection(section) if let KnownCustom::Name(subsections) = section.as_known() => {
                for subsection in subsections {
                    let Name::Data(names) = subsection.unwrap() else { continue };
                    layout.segment_names.extend(names.into_iter().map(|naming| naming.unwrap().name.to_owned()));
                }
            }
            _ => {}
        }
    }
    layout
}

#[test]
fn bss_is_removed_unless_it_initializes_an_imported_memory() {
    let (program, key) = (Program::generate(0), create_test_key(1));
    [(false, false), (false, true), (true, false), (true, true)].into_par_iter().for_each(
        |(is_imported, is_shared)| {
            let [imported, shared] = [(is_imported, IMPORTED_MEMORY), (is_shared, SHARED_MEMORY)]
                .map(|(is_set, flags)| if is_set { flags } else { "" });
            let flags = format!("--target=wasm32-unknown-unknown -Copt-level=1 {imported} {shared}");
            let original = program.compile(&format!("{flags} -Clink-arg=--emit-relocs"));
            assert!(original.len() > BUFFER_BYTES);
            let expected =
                parse_data_layout(&if is_imported && !is_shared { original.clone() } else { program.compile(&flags) });

            let options = EmbedOptions { payload: false, min_evidence: 0.0, ..EmbedOptions::default() };
            let copies: [&[u8]; 3] = [
                &LinkedModule::analyze(&original, &key)
                    .unwrap()
                    .permute_data(&key.sign(&create_message("a")))
                    .unwrap()
                    .module,
                &embed(&original, &key, &create_message("a"), &options).unwrap().module,
                &strip_link_metadata(&original),
            ];
            for (copy, instance) in copies.iter().zip(instantiate_modules(&copies, is_shared)) {
                assert_eq!(parse_data_layout(copy), expected, "{flags}");
                instance.assert_statics(&program, &flags);
                assert!(
                    instance.memory[instance.buffer_address..][..BUFFER_BYTES].iter().all(|&byte| byte == 0),
                    "{flags}"
                );
            }
        },
    );
}
