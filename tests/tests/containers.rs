//! Tests the container readers and writers against independent implementations in Python and Node.

use std::fs::{self, File};
use std::io::{Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use tempfile::TempDir;
use wasmtint_container::input::{self, Content, InputError, SearchItem};
use wasmtint_container::package::{Package, PackageError, PackageOutput};

const SAMPLE: &[u8] = include_bytes!("../../cli/assets/sample.wasm");

/// Runs a Python or Node script, whose path is relative to this crate, in `directory`.
fn run_script(directory: &Path, script: &str, arguments: &[&str]) -> ExitStatus {
    let mut command = Command::new(if script.ends_with(".py") { "python3" } else { "node" });
    command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join(script)).args(arguments);
    command.env("PYTHONDONTWRITEBYTECODE", "1").current_dir(directory).status().unwrap()
}

/// Runs a generator script in a new directory that contains the sample as `in.wasm`.
fn generate_inputs(script: &str, arguments: &[&str]) -> TempDir {
    let directory = TempDir::new().unwrap();
    fs::write(directory.path().join("in.wasm"), SAMPLE).unwrap();
    assert!(run_script(directory.path(), script, arguments).success());
    directory
}

fn list_files(directory: &TempDir, subdirectory: &str) -> Vec<PathBuf> {
    fs::read_dir(directory.path().join(subdirectory)).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn get_file_name(path: &Path) -> &str {
    path.file_name().unwrap().to_str().unwrap()
}

#[derive(Debug, PartialEq)]
enum Outcome {
    Sample,
    OtherModule { size: usize },
    Error(InputError),
}

fn classify_item(item: SearchItem<'_>) -> Option<(String, Outcome)> {
    let outcome = match item.content {
        Content::Module(module) if module == SAMPLE => Outcome::Sample,
        Content::Module(module) => Outcome::OtherModule { size: module.len() },
        Content::Unreadable(error) => Outcome::Error(error),
        Content::Raw(_) => return None,
    };
    Some((item.path.to_full_path(""), outcome))
}

/// Returns the path and outcome of each module and error in a file.
fn search_file(path: &Path) -> Vec<(String, Outcome)> {
    input::search(File::open(path).unwrap(), classify_item).into_iter().flatten().collect()
}

fn assert_outcomes(files: &[PathBuf], expected_file_count: usize, is_expected: impl Fn(&[Outcome]) -> bool) {
    assert_eq!(files.len(), expected_file_count);
    let describe_failure = |path: &PathBuf| {
        let outcomes: Vec<_> = search_file(path).into_iter().map(|(_, outcome)| outcome).collect();
        (!is_expected(&outcomes)).then(|| format!("{}: {:?}", get_file_name(path), &outcomes[..outcomes.len().min(5)]))
    };
    let failures: Vec<_> = files.iter().filter_map(describe_failure).collect();
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn every_format_yields_the_module_or_an_error() {
    let directory = generate_inputs("leaks/forms.py", &["in.wasm"]);
    let groups = ["whole", "damaged", "unread", "harmless"].map(|group| list_files(&directory, group));
    let [intact, damaged, unreadable, without_module] = &groups;
    assert_outcomes(intact, 55, |outcomes| outcomes == [Outcome::Sample]);
    assert_outcomes(damaged, 5, |outcomes| {
        matches!(outcomes, [Outcome::Sample, Outcome::Error(_)] | [Outcome::Error(_), Outcome::Sample])
    });
    assert_outcomes(unreadable, 8, |outcomes| matches!(outcomes, [.., Outcome::Error(_)]));
    assert_outcomes(without_module, 10, <[_]>::is_empty);
    for path in groups.as_slice().concat() {
        let from_memory = input::search_bytes(&fs::read(&path).unwrap(), classify_item);
        assert_eq!(from_memory, input::search(File::open(&path).unwrap(), classify_item), "{path:?}");
    }

    let search = |name: &str| search_file(&directory.path().join(name));
    assert_eq!(search("whole/leak.zip")[0].0, "!sdk.tgz!package/app.wasm");
    assert_eq!(search("whole/app.asar")[0].0, "!lib/app.wasm");
    assert_eq!(search("whole/installer.exe")[0].0, "!lib/app.wasm");
    assert_eq!(search("unread/encrypted.zip"), [("!app.wasm".into(), Outcome::Error(InputError::Encrypted))]);
}

#[test]
fn every_bundler_encoding_yields_the_module() {
    let directory = generate_inputs("leaks/bundler-forms.mjs", &["in.wasm"]);
    assert_outcomes(&list_files(&directory, "bundled"), 13, |outcomes| outcomes == [Outcome::Sample]);
    let brotli = fs::read(directory.path().join("bundled/brotli")).unwrap();
    assert_eq!(input::find_modules(&brotli[..20_000]).unwrap_err(), InputError::Damaged(input::Container::Brotli));
}

#[test]
fn bombs_reach_a_limit_without_hiding_later_members() {
    use InputError::{DecompressedTooLarge, NestingTooDeep, TextTooLong, TooManyMembers};
    let directory = generate_inputs("leaks/bombs.py", &["in.wasm"]);
    let is_limit_error = |outcome: &Outcome| {
        matches!(outcome, Outcome::Error(DecompressedTooLarge | NestingTooDeep | TooManyMembers | TextTooLong))
    };
    let bombs = list_files(&directory, "bombs");
    assert_outcomes(&bombs, 12, |outcomes| !outcomes.is_empty() && outcomes.iter().all(is_limit_error));
    assert_outcomes(
        &list_files(&directory, "mixed"),
        2,
        |outcomes| matches!(outcomes, [first, .., Outcome::Sample] if is_limit_error(first)),
    );
    for path in bombs {
        let (PackageError::Input(cause) | PackageError::UnreadableMember { cause, .. }) =
            Package::from_file(fs::read(&path).unwrap()).err().unwrap()
        else {
            panic!("{path:?} was rejected for another reason");
        };
        assert!(is_limit_error(&Outcome::Error(cause.clone())), "{path:?}: {cause:?}");
    }
}

#[test]
fn sliding_windows_report_each_module_once() {
    let mut image = tempfile::tempfile().unwrap();
    // Across the start of the second window, inside the overlap, and across the end of the first window.
    for offset_mib in [160, 200, 256] {
        image.seek(SeekFrom::Start((offset_mib << 20) - 1000)).unwrap();
        image.write_all(SAMPLE).unwrap();
    }
    let items = input::search(&image, |item| match item.content {
        Content::Module(module) => (module == SAMPLE, 0),
        Content::Raw(bytes) => (false, bytes.len() as u64),
        Content::Unreadable(error) => panic!("{error}"),
    });
    let (is_sample, raw_sizes): (Vec<_>, Vec<_>) = items.into_iter().unzip();
    assert_eq!(is_sample, [true, false, true, true, false]);
    assert_eq!(raw_sizes.iter().sum::<u64>(), image.metadata().unwrap().len());
}

#[test]
fn capture_snippet_intercepts_every_webassembly_api() {
    const PROGRAM: &str = r#"
        // A module that exports a memory under a one-letter name, which is at offset 17.
        const buildModule = (name) =>
            new Uint8Array([0, 97, 115, 109, 1, 0, 0, 0, 5, 3, 1, 0, 1, 7, 5, 1, 1, name.charCodeAt(0), 2, 0]);
        const buildResponse = (name) => new Response(buildModule(name), { headers: { "content-type": "application/wasm" } });
        const instances = [
            new WebAssembly.Instance(new WebAssembly.Module(buildModule("a").buffer)),
            (await WebAssembly.instantiate(new Uint8Array([7, ...buildModule("b")]).subarray(1))).instance,
            await WebAssembly.instantiate(await WebAssembly.compile(buildModule("c"))),
            (await WebAssembly.instantiateStreaming(Promise.resolve(buildResponse("d")))).instance,
            new WebAssembly.Instance(await WebAssembly.compileStreaming(buildResponse("e"))),
            { exports: { f: new WebAssembly.Memory({ initial: 1 }) } },
        ];
        for (const [name, memory] of instances.flatMap(({ exports }) => Object.entries(exports))) {
            new Uint8Array(memory.buffer)[17] = name.charCodeAt(0);
        }
        process.exit(instances[0] instanceof WebAssembly.Instance ? 7 : 1);
    "#;
    let directory = TempDir::new().unwrap();
    fs::write(directory.path().join("capture.mjs"), input::CAPTURE_SNIPPET).unwrap();
    fs::write(directory.path().join("program.mjs"), PROGRAM).unwrap();
    let status =
        Command::new("node").args(["--import", "./capture.mjs", "program.mjs"]).current_dir(&directory).status();
    assert_eq!(status.unwrap().code(), Some(7));
    let collect_export_names = |prefix: &str, file_size: usize| {
        let paths =
            list_files(&directory, "captured").into_iter().filter(|path| get_file_name(path).starts_with(prefix));
        let files = paths.map(|path| fs::read(path).unwrap()).filter(|file| file.len() == file_size);
        let mut export_names: Vec<_> = files.map(|file| file[17]).collect();
        export_names.sort();
        export_names
    };
    assert_eq!(collect_export_names("module", 20), b"abcde");
    assert_eq!(collect_export_names("memory", 1 << 16), b"abcdef");
}

fn write_copy(package: &Package, module: &[u8]) -> Vec<u8> {
    match package.write(&[Some(module)]).unwrap().output {
        PackageOutput::File(bytes) => bytes,
        PackageOutput::Directory(_) => panic!("the copy of a file is a directory"),
    }
}

#[test]
fn independent_readers_find_the_replacement_and_no_other_change() {
    let directory = generate_inputs("packages/cases.py", &["make", "in.wasm"]);
    // The writer does not parse modules, so a replacement can contain every sequence that a string must escape.
    let special_bytes = [&b"${a}</script><!--\\\r\n\"'`\x001"[..], &(0..=255).collect::<Vec<u8>>()].concat();
    let mut same_length = SAMPLE.to_vec();
    same_length[5000..][..special_bytes.len()].copy_from_slice(&special_bytes);
    let longer = [&same_length, &SAMPLE[..1001]].concat();
    let replacements = [("same", &same_length[..]), ("longer", &longer), ("shorter", &same_length[..9002])];

    for path in list_files(&directory, "good") {
        let open_package = || Package::from_file(fs::read(&path).unwrap()).unwrap();
        let (package, name) = (open_package(), get_file_name(&path));
        assert!(matches!(package.modules(), [module] if module.bytes == SAMPLE), "{name}");
        assert_eq!(package.version(), (!name.ends_with(".js") && name != "nested.zip").then_some("1.2.3"), "{name}");
        for (output_directory, module) in replacements {
            fs::create_dir_all(directory.path().join(output_directory)).unwrap();
            fs::write(directory.path().join(output_directory).join(name), write_copy(&package, module)).unwrap();
        }
        assert!(
            write_copy(&open_package(), &longer) == write_copy(&package, &longer),
            "{name} depends on earlier copies"
        );
    }
    for (output_directory, module) in replacements {
        fs::write(directory.path().join("new.wasm"), module).unwrap();
        assert!(run_script(directory.path(), "packages/cases.py", &["check", "new.wasm", output_directory]).success());
    }
}

#[test]
fn unsafe_packages_are_rejected_before_the_first_copy() {
    let directory = generate_inputs("packages/cases.py", &["make", "in.wasm"]);
    let paths = list_files(&directory, "refused");
    assert_eq!(paths.len(), 22);
    for path in paths {
        let name = get_file_name(&path);
        let error = Package::from_file(fs::read(&path).unwrap()).and_then(|package| package.check_writable(0));
        // The prefix of each file name identifies the expected error.
        let expected_prefix = match error.as_ref().expect_err(name) {
            PackageError::Unwritable { .. } => "written-",
            PackageError::HardCodedLength { .. } => "length-",
            PackageError::Signed { .. } => "signed-",
            PackageError::PathTraversal { .. } => "outside-",
            PackageError::UnreadableMember { .. } => "hide-",
            PackageError::Input(InputError::NoModule) => "found-",
            other => panic!("{name}: {other:?}"),
        };
        assert!(name.starts_with(expected_prefix), "{name}: {error:?}");
    }
}
