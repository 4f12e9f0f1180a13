use std::collections::BTreeSet;
use std::io::{Cursor, Read};
use std::sync::Mutex;

use super::*;
use crate::input::{Container, find_modules};
use crate::test_support::*;

/// Encloses its argument in one container.
type WrapFn = fn(&[u8]) -> Vec<u8>;

fn write_copy(package: &Package, module: &[u8]) -> Vec<u8> {
    match package.write(&[Some(module)]).unwrap().output {
        PackageOutput::File(bytes) => bytes,
        PackageOutput::Directory(_) => panic!("the copy of a file is a directory"),
    }
}

fn create_entry(path: &str, kind: EntryKind) -> Entry {
    Entry { path: path.into(), mode: 0o644, kind }
}

fn create_file_entries(members: Members<'_>) -> Vec<Entry> {
    members.iter().map(|(path, contents)| create_entry(path, EntryKind::File(contents.to_vec()))).collect()
}

/// Returns the error for a tarball that contains module 1 and one further member.
fn get_rejection(name: &str, contents: &[u8]) -> PackageError {
    let tarball = compress_gzip(&build_tar(&[("app.wasm", &build_module(1)), (name, contents)]));
    Package::from_file(tarball).and_then(|package| package.check_writable(0)).expect_err(name)
}

#[test]
fn replacement_survives_random_nesting() {
    let wrappers: &[WrapFn] = &[
        compress_gzip,
        build_base64_script,
        |contents| build_tar(&[("before", b"a"), ("member", contents), ("after", b"b")]),
        |contents| build_zip(&[("before", b"a"), ("member", contents), ("after", b"b")]),
        #[cfg(feature = "packages")]
        |contents| compress_gzip(&compress_brotli(contents)),
    ];
    let original = build_module(2);
    for seed in 0..60 {
        let innermost = if seed % 3 == 0 { build_byte_string_script(&original) } else { original.clone() };
        let choices = generate_noise(seed, 1 + seed as usize % 4);
        let file =
            choices.iter().fold(innermost, |file, &choice| wrappers[usize::from(choice) % wrappers.len()](&file));
        let package = Package::from_file(file.clone()).unwrap();
        assert_eq!(package.write(&[None]).unwrap().output, PackageOutput::File(file), "seed {seed}");
        // A shorter, an equally long and a longer module.
        for replacement in [build_module(1), original.clone(), build_module(3)] {
            let copy = write_copy(&package, &replacement);
            assert!(
                matches!(&find_modules(&copy).unwrap()[..], [module] if module.bytes == replacement),
                "seed {seed}"
            );
            assert!(Package::from_file(copy).unwrap().modules()[0].bytes == replacement, "seed {seed}");
        }
    }
}

#[test]
fn tar_copy_equals_an_archive_built_from_the_new_members() {
    let build_archive = |module: &[u8]| {
        let script = build_base64_script(module);
        let html =
            format!("<script src=app.js integrity=\"sha384-{}\">", encode_base64(&sha2::Sha384::digest(&script)));
        let checksums = format!("{}  index.html\n", const_hex::encode(Sha256::digest(&html)));
        build_tar(&[
            ("package/SHA256SUMS", checksums.as_bytes()),
            ("package/empty", b""),
            ("package/app.wasm", module),
            ("package/app.js", &script),
            ("package/index.html", html.as_bytes()),
            ("package/lib/package.json", br#"{"version": "9"}"#),
            ("package/package.json", br#"{"version": "1.2.3"}"#),
        ])
    };
    let package = Package::from_file(build_archive(&build_module(1))).unwrap();
    assert_eq!(package.version(), Some("1.2.3"));
    assert_eq!(package.modules()[0].paths, ["package/app.wasm", "package/app.js"]);
    assert!(write_copy(&package, &build_module(2)) == build_archive(&build_module(2)));
}

#[test]
fn digest_of_an_inline_script_is_updated() {
    let build_html = |module: &[u8]| {
        let script = build_base64_script(module);
        let policy = format!("<meta content=\"script-src 'sha256-{}'\">", encode_base64(&Sha256::digest(&script)));
        [policy.as_bytes(), b"<script>", &script, b"</script>"].concat()
    };
    let package = Package::from_file(build_html(&build_module(1))).unwrap();
    assert!(write_copy(&package, &build_module(2)) == build_html(&build_module(2)));
}

#[test]
fn zip_copy_is_readable_by_the_zip_crate() {
    let (original, replacement) = (build_module(1), build_module(2));
    let package =
        Package::from_file(build_zip(&[("empty", b""), ("app.wasm", &original), ("readme", b"hello")])).unwrap();
    let mut archive = zip::ZipArchive::new(Cursor::new(write_copy(&package, &replacement))).unwrap();
    for (name, expected) in [("empty", &b""[..]), ("app.wasm", &replacement), ("readme", b"hello")] {
        let mut contents = Vec::new();
        archive.by_name(name).unwrap().read_to_end(&mut contents).unwrap();
        assert!(contents == expected, "{name}");
    }
}

#[test]
fn duplicate_in_a_container_without_an_encoder_is_rejected() {
    let module = build_module(1);
    let digest = const_hex::encode(Sha256::digest(&module));
    let cases = [
        (Container::Zstd, compress_zstd(&module, 0)),
        (Container::Zstd, compress_zstd(digest.as_bytes(), 0)),
        (Container::Xz, compress_xz(&module)),
        (Container::Gzip, [compress_gzip(&module), b"signature".to_vec()].concat()),
        (Container::Binary, [compress_gzip(b"readme"), build_base64_script(&module)].concat()),
        (Container::Binary, build_executable(&module)),
        (Container::Binary, build_module_with_data(&module)),
        (Container::Numbers, format!("{module:?}").into()),
    ];
    for (container, contents) in cases {
        assert_eq!(get_rejection("other", &contents), PackageError::Unwritable { path: "other".into(), container });
    }
    let expected = PackageError::Unwritable { path: "app.asar!a.wasm".into(), container: Container::Asar };
    assert_eq!(get_rejection("app.asar", &build_asar("a.wasm", &module)), expected);
}

#[test]
fn unreadable_member_is_rejected() {
    let zip = build_zip(&[("readme", b"hello")]);
    let mut wrong_checksum = zip.clone();
    wrong_checksum[memchr::memmem::find(&zip, b"PK\x01\x02").unwrap() + 16] ^= 1;
    let cases = [
        ("other", compress_gzip(&build_module(1))[..999].to_vec(), InputError::Damaged(Container::Gzip)),
        ("other", b"7z\xbc\xaf\x27\x1c".to_vec(), InputError::Unsupported("7z")),
        ("other", [&zip[..], &zip].concat(), InputError::Damaged(Container::Zip)),
        ("other!readme", wrong_checksum, InputError::Damaged(Container::Zip)),
        ("other", compress_zstd(b"", 80_000), InputError::DecompressedTooLarge),
    ];
    for (path, contents, cause) in cases {
        assert_eq!(get_rejection("other", &contents), PackageError::UnreadableMember { path: path.into(), cause });
    }
}

#[test]
fn signature_traversal_and_hard_coded_length_are_rejected() {
    let module = build_module(1);
    let expected = PackageError::Signed { path: "a.jar".into(), signature: "META-INF/A.RSA".into() };
    assert_eq!(get_rejection("a.jar", &build_zip(&[("app.wasm", &module), ("META-INF/A.RSA", b"a")])), expected);

    for name in ["a/../../b", "/etc/a", "..\\a", "C:a"] {
        assert_eq!(get_rejection(name, b""), PackageError::PathTraversal { path: String::new(), member: name.into() });
    }

    let gzip = compress_gzip(&module);
    let script = format!("inflate('{}', {})", encode_base64(&gzip), gzip.len());
    let expected = PackageError::HardCodedLength { path: "a.js".into(), length: gzip.len() };
    assert_eq!(get_rejection("a.js", script.as_bytes()), expected);
}

#[test]
fn version_control_data_is_rejected_under_any_name_and_nesting() {
    let module = build_compressible_module();
    let pack = build_git_pack(&module);
    // The blob is compressed again, so that no scan finds the module in it.
    let hidden = compress_zlib(&module);
    let loose_object = compress_zlib(&[format!("blob {}\0", hidden.len()).as_bytes(), &hidden].concat());
    let fossil = [&b"SQLite format 3\0"[..], &[0; 52], b"\x0f\x05\x51\x11"].concat();
    let cases: [(&str, Vec<u8>, &str); 13] = [
        (".git/HEAD", b"ref: refs/heads/main\n".into(), ".git"),
        ("vendor/lib/.hg/store/data/app.wasm.i", b"a".into(), "vendor/lib/.hg"),
        (".svn/wc.db", b"a".into(), ".svn"),
        ("bare/objects/pack/a.pack", pack.clone(), "bare/objects/pack/a.pack"),
        ("bare/objects/ab/cdef", loose_object, "bare/objects/ab/cdef"),
        ("backup.dat", [&b"# v2 git bundle\n\n"[..], &pack].concat(), "backup.dat"),
        ("backup.gz", compress_gzip(&pack), "backup.gz"),
        ("backup.js", build_base64_script(&pack), "backup.js"),
        ("source.zip", build_zip(&[("app/.git/config", b"a")]), "source.zip!app/.git"),
        ("app.asar", build_asar("history", &pack), "app.asar!history"),
        ("a.patch", b"index 0..1\nGIT binary patch\nliteral 2000\nzcmV".into(), "a.patch"),
        ("a.dump", b"SVN-fs-dump-format-version: 3\n".into(), "a.dump"),
        ("a.db", fossil, "a.db"),
    ];
    for (name, contents, expected_path) in cases {
        // Opening succeeds, because such a release is still a valid original for tracing.
        let members = [("app.wasm", &module[..]), (name, &contents)];
        let packages = [
            Package::from_directory(create_file_entries(&members)),
            Package::from_file(compress_gzip(&build_tar(&members))),
            Package::from_file(build_zip(&members)),
        ];
        for package in packages.map(Result::unwrap) {
            let error = package.check_writable(0).expect_err(name);
            assert!(matches!(&error, PackageError::VersionControl { path, .. } if path == expected_path), "{error:?}");
            assert_eq!(package.write(&vec![Some(&module[..]); package.modules().len()]).unwrap_err(), error);
        }
    }
}

#[test]
fn version_control_configuration_is_accepted() {
    let members = [
        ("app.wasm", &build_module(1)[..]),
        (".gitignore", b"a"),
        (".github/ci.yml", b"a"),
        ("lib/.git", b"gitdir: .."),
    ];
    assert_eq!(Package::from_directory(create_file_entries(&members)).unwrap().check_writable(0), Ok(()));
}

#[test]
fn content_visitor_receives_every_stream_and_member_name() {
    let secret = [&b"\xff secret "[..], &generate_noise(1, 100)].concat();
    let wrappers: [WrapFn; 11] = [
        compress_gzip,
        compress_zlib,
        compress_brotli,
        compress_xz,
        |contents| compress_zstd(contents, 0),
        |contents| [compress_gzip(contents), b"signature".to_vec()].concat(),
        |contents| [compress_zstd(b"readme", 0), compress_gzip(contents)].concat(),
        |contents| build_zip(&[("member", &build_tar(&[("member", contents)]))]),
        |contents| build_asar("member", &compress_gzip(contents)),
        |contents| build_warc("member", &compress_gzip(contents)),
        |contents| build_executable(&compress_gzip(contents)),
    ];
    for (index, wrap) in wrappers.into_iter().enumerate() {
        let members = [("app.wasm", &build_module(1)[..]), ("other", &wrap(&secret)), ("lib/empty", b"")];
        for is_directory in [false, true] {
            let visited = Mutex::new(BTreeSet::new());
            let visit =
                |path: &str, bytes: &[u8]| _ = visited.lock().unwrap().insert((path.to_owned(), bytes.to_vec()));
            if is_directory {
                Package::from_directory_with_visitor(create_file_entries(&members), &visit).unwrap();
            } else {
                Package::from_file_with_visitor(build_zip(&members), &visit).unwrap();
            }
            let visited = visited.into_inner().unwrap();
            assert!(
                visited.iter().any(|(path, bytes)| path.starts_with("other") && *bytes == secret),
                "wrapper {index}"
            );
            assert!(visited.contains(&("lib/empty".into(), b"lib/empty".into())));
        }
    }
}

#[test]
fn directory_copy_changes_only_the_files_with_modules() {
    let module = build_module(1);
    let mut entries = create_file_entries(&[("lib/b.wasm", &module), ("a.wasm", &module), ("readme", b"hello")]);
    entries.extend([
        create_entry("lib", EntryKind::Directory),
        create_entry("link", EntryKind::Symlink("lib/b.wasm".into())),
    ]);
    let package = Package::from_directory(entries).unwrap();
    assert_eq!(package.modules()[0].paths, ["a.wasm", "lib/b.wasm"]);
    assert_eq!(package.write(&[]).unwrap_err(), PackageError::ModuleCount { actual: 0, expected: 1 });

    let copy = package.write(&[Some(b"new")]).unwrap();
    assert_eq!(copy.changed_files.iter().map(|(path, _)| path).collect::<Vec<_>>(), ["a.wasm", "lib/b.wasm"]);
    let PackageOutput::Directory(output) = copy.output else { panic!("the copy of a directory is a file") };
    let changes: Vec<_> = output.iter().map(|(entry, contents)| (&entry.path[..], contents.is_some())).collect();
    assert_eq!(changes, [("a.wasm", true), ("lib", false), ("lib/b.wasm", true), ("link", false), ("readme", false)]);
    let new_entries: Vec<_> = (output.into_iter())
        .map(|(entry, contents)| create_entry(&entry.path, contents.map_or(entry.kind.clone(), EntryKind::File)))
        .collect();
    assert_eq!(hash_directory(&new_entries), copy.sha256);
}

#[test]
fn directory_hash_depends_on_paths_but_not_on_order_or_modes() {
    let mut entries = create_file_entries(&[("app.wasm", &build_module(1)), ("readme", b"hello")]);
    let expected_hash = Package::from_directory(entries.clone()).unwrap().sha256();
    entries.reverse();
    entries[0].mode = 0o600;
    assert_eq!(hash_directory(&entries), expected_hash);
    entries[0].path = "README".into();
    assert_ne!(hash_directory(&entries), expected_hash);
}

#[test]
fn directory_hash_has_the_documented_encoding() {
    let entries = [create_entry("b", EntryKind::Symlink("a".into())), create_entry("a", EntryKind::File(b"x".into()))];
    let encoding = [
        &b"wasmtint folder 1\0f\x01\0\0\0\0\0\0\0a"[..],
        &Sha256::digest("x"),
        b"l\x01\0\0\0\0\0\0\0b",
        &Sha256::digest("a"),
    ];
    assert_eq!(hash_directory(&entries), *Sha256::digest(encoding.concat()));
}

#[test]
fn directory_with_an_unsafe_entry_is_rejected() {
    let get_error = |path: &str, kind| {
        let mut entries = create_file_entries(&[("app.wasm", &build_module(1))]);
        entries.extend([create_entry("link", EntryKind::Symlink("app.wasm".into())), create_entry(path, kind)]);
        Package::from_directory(entries).err().expect(path)
    };
    let traversal = |member: &str| PackageError::PathTraversal { path: String::new(), member: member.into() };
    assert_eq!(get_error("lib/up", EntryKind::Symlink("../..".into())), traversal("lib/up"));
    assert_eq!(get_error("link/a", EntryKind::Directory), traversal("link/a"));
    for path in ["app.wasm", "app.wasm/a"] {
        assert_eq!(get_error(path, EntryKind::Directory), PackageError::DuplicatePath("app.wasm".into()));
    }
}
