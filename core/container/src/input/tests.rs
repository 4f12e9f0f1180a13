use std::io::Cursor;

use super::*;
use crate::test_support::*;

/// A module's bytes, or the error that was reported instead.
type Outcome = Result<Vec<u8>, InputError>;

/// Returns the modules and errors in `file`, after checking that searching a reader and a slice agree.
fn collect_items(file: &[u8]) -> Vec<(InnerPath, Outcome)> {
    let map_item = |item: SearchItem<'_>| match item.content {
        Content::Module(module) => Some((item.path, Ok(module.to_vec()))),
        Content::Unreadable(error) => Some((item.path, Err(error))),
        Content::Raw(_) => None,
    };
    let items = search_bytes(file, map_item);
    assert_eq!(items, search(Cursor::new(file), map_item));
    items.into_iter().flatten().collect()
}

fn collect_outcomes(file: &[u8]) -> Vec<Outcome> {
    collect_items(file).into_iter().map(|(_, outcome)| outcome).collect()
}

#[test]
fn every_container_yields_the_module() {
    let module = build_module(1);
    let script = String::from_utf8(build_base64_script(&module)).unwrap();
    let utf16_script = "\u{feff}".encode_utf16().chain(script.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    let cases: [(&[Container], Vec<u8>); 15] = [
        (&[Container::Gzip], compress_gzip(&module)),
        (&[Container::Zlib], compress_zlib(&module)),
        (&[Container::Deflate], compress_zlib(&module)[2..].to_vec()),
        (&[Container::Brotli], compress_brotli(&module)),
        (&[Container::Zstd], compress_zstd(&module, 0)),
        (&[Container::Xz], compress_xz(&module)),
        (&[Container::Tar], build_tar(&[("empty", b""), ("app.wasm", &module)])),
        (&[Container::Zip], build_zip(&[("empty", b""), ("app.wasm", &module)])),
        (&[Container::Asar], build_asar("app.wasm", &module)),
        (&[Container::Warc], build_warc("app.wasm", &module)),
        (&[Container::Hex], const_hex::encode(&module).into()),
        (&[Container::Numbers], format!("new Uint8Array({module:?})").into()),
        (&[Container::ByteString], build_byte_string_script(&module)),
        (&[Container::Utf16, Container::Base64], utf16_script),
        (&[Container::Binary], build_executable(&module)),
    ];
    for (expected_containers, file) in cases {
        let (path, outcome) = collect_items(&file).swap_remove(0);
        assert_eq!(path.containers, expected_containers);
        assert!(outcome.as_ref() == Ok(&module), "{expected_containers:?}");
    }
}

#[test]
fn path_lists_every_enclosing_member() {
    let tarball = compress_gzip(&build_tar(&[("package/app.js", &build_base64_script(&build_module(1)))]));
    let [(path, _)] = &collect_items(&build_zip(&[("sdk.tgz", &tarball)]))[..] else { panic!("expected one item") };
    assert_eq!(path.to_full_path("leak.zip"), "leak.zip!sdk.tgz!package/app.js");
    assert_eq!(path.containers, [Container::Zip, Container::Gzip, Container::Tar, Container::Base64]);
}

#[test]
fn damage_is_reported_after_the_readable_data() {
    let module = build_module(1);
    let gzip = compress_gzip(&module);
    let truncated_gzip = &gzip[..gzip.len() - 8];
    assert_eq!(collect_outcomes(truncated_gzip), [Ok(module.clone()), Err(InputError::Damaged(Container::Gzip))]);
    assert_eq!(find_modules(truncated_gzip).unwrap_err(), InputError::Damaged(Container::Gzip));

    let zip = build_zip(&[("app.wasm", &module)]);
    assert_eq!(collect_outcomes(&zip[..zip.len() - 30]), [Err(InputError::Damaged(Container::Zip)), Ok(module)]);
}

#[test]
fn data_after_a_stream_is_searched() {
    let module = build_module(1);
    assert_eq!(collect_outcomes(&[compress_gzip(b"readme"), build_executable(&module)].concat()), [Ok(module)]);
}

#[test]
fn module_inside_or_after_another_is_reported_separately() {
    let inner = build_module(1);
    for outer in [build_module_with_data(&inner), [build_module(2), inner.clone()].concat()] {
        assert_eq!(collect_outcomes(&outer), [Ok(outer.clone()), Ok(inner.clone())]);
        assert_eq!(find_single_module(compress_gzip(&outer)).unwrap(), outer);
    }
}

#[test]
fn version_control_history_is_reported_as_unreadable() {
    let (module, pack) = (build_module(1), build_git_pack(&build_compressible_module()));
    let archive = build_tar(&[("history", &pack), ("app.wasm", &module)]);
    assert_eq!(collect_outcomes(&archive), [Err(InputError::VersionControl("a Git pack file")), Ok(module.clone())]);
    assert_eq!(find_single_module(archive).unwrap(), module);
}

#[test]
fn script_with_a_custom_encoding_is_reported() {
    let script = format!("WebAssembly.compile(decode('{}'))", encode_base64(&generate_noise(1, 3000)));
    assert_eq!(collect_outcomes(script.as_bytes()), [Err(InputError::Opaque)]);
    assert_eq!(collect_outcomes(script.replace("WebAssembly", "Image").as_bytes()), []);
}

#[test]
fn nesting_depth_is_limited() {
    let module = build_module(1);
    let twelve_layers = (0..12).fold(module.clone(), |contents, _| compress_gzip(&contents));
    assert_eq!(collect_outcomes(&twelve_layers), [Ok(module)]);
    assert_eq!(collect_outcomes(&compress_gzip(&twelve_layers)), [Err(InputError::NestingTooDeep)]);
}

#[test]
fn module_count_is_limited() {
    let outcomes = collect_outcomes("'AGFzbQEAAAAAAgFh',".repeat(5000).as_bytes());
    assert_eq!((outcomes.len(), &outcomes[4096]), (4097, &Err(InputError::TooManyModules)));
}

#[test]
fn decompression_bomb_does_not_hide_the_next_member() {
    let module = build_module(1);
    let archive = build_zip(&[("bomb.zst", &compress_zstd(b"", 80_000)), ("app.wasm", &module)]);
    assert_eq!(collect_outcomes(&archive), [Err(InputError::DecompressedTooLarge), Ok(module)]);
}

#[test]
fn strict_readers_reject_unexpected_input() {
    let module = build_module(1);
    assert_eq!(find_single_module(&b""[..]), Err(InputError::Empty));
    assert_eq!(find_single_module(&b"(module.exports = 1)"[..]), Err(InputError::NoModule));
    assert_eq!(find_single_module(&b"7z\xbc\xaf\x27\x1c"[..]), Err(InputError::Unsupported("7z")));
    assert_eq!(find_single_module(build_tar(&[("a", &module), ("b", &module)])), Err(InputError::MultipleModules(2)));
    assert_eq!(read_plain_module(compress_gzip(&module)), Err(InputError::Packed(Container::Gzip)));
}

#[cfg(feature = "text")]
#[test]
fn text_format_is_assembled() {
    assert_eq!(read_plain_module(&b"(module)"[..]).unwrap(), &b"\0asm\x01\0\0\0"[..]);
    assert!(matches!(read_plain_module(&b"(module (fun))"[..]), Err(InputError::Syntax(_))));
}

#[test]
fn invalid_utf8_is_reported_with_its_line() {
    assert_eq!(decode_utf8("\u{feff}a\n".as_bytes()).unwrap(), "a\n");
    assert_eq!(decode_utf8(b"a\nb\n\xff").unwrap_err().0, 3);
}
