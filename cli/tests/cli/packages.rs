use crate::support::{CommandOutput, SAMPLE, TestDirectory, parse_json_lines};

/// Returns a directory with the recipient `list` and a `package` that contains the sample.
fn create_package() -> TestDirectory {
    let directory = TestDirectory::new();
    directory.write("list", "acme\nglobex\n");
    directory.write("package/package.json", r#"{"version": "1.2.3"}"#);
    directory.write("package/app.wasm", SAMPLE);
    directory
}

fn stamp_release(directory: &TestDirectory, release: &str) -> CommandOutput {
    directory.run(&format!("stamp {release} -k key --recipients list --out-dir out --ledger ledger"))
}

fn assert_no_output(directory: &TestDirectory) {
    assert!(!directory.path("ledger").exists() && directory.list_files("out").is_empty());
}

#[test]
fn every_duplicate_in_a_stamped_tarball_is_marked() {
    let directory = create_package();
    let script = "gzip <in.wasm >package/app.wasm.gz
        echo \"load('$(base64 <in.wasm | tr -d '\\n')')\" >package/app.js
        tar czf sdk.tgz package; rm -r package";
    directory.run_shell(script).assert_status(0);
    stamp_release(&directory, "sdk.tgz").assert_status(0);
    directory.run_shell("tar xzf out/globex.tgz").assert_status(0);
    for path in ["out/globex.tgz", "package"] {
        let lines = parse_json_lines(
            &directory.run(&format!("trace {path} --ledger ledger -K key.pub --json")).assert_status(0).stdout,
        );
        assert_eq!(lines.len(), 3);
        for line in lines {
            let [only_match] = &line["matches"].as_array().unwrap()[..] else { panic!("{line}") };
            assert_eq!((&only_match["message"], &only_match["release"]), (&"globex".into(), &"1.2.3".into()), "{line}");
        }
    }
}

#[test]
fn unwritable_duplicate_is_rejected_before_any_output() {
    let directory = create_package();
    directory.write("package/a.js", format!("{SAMPLE:?}"));
    stamp_release(&directory, "package").assert_rejected("package_unwritable_duplicate");
    assert_no_output(&directory);
}

#[test]
fn git_history_is_rejected_before_any_output() {
    let directory = create_package();
    // A Git hook that runs the tests exports variables which would redirect these commands to its own repository.
    let script = "unset $(git rev-parse --local-env-vars); export GIT_CONFIG_GLOBAL=/dev/null
        git init -q package; git -C package add .
        git -C package -c user.name=a -c user.email=a@example.com commit -qm release
        for name in loose bare bundle patch; do mkdir $name; cp in.wasm $name; done
        git clone -q --bare package loose/history
        git -C package gc -q
        git clone -q --bare package bare/history
        git -C package bundle create -q ../bundle/backup.dat HEAD
        git -C package format-patch --root --stdout >patch/changes.txt
        tar czf sdk.tgz package";
    directory.run_shell(script).assert_status(0);
    stamp_release(&directory, "package").assert_rejected("package_git_repository");
    stamp_release(&directory, "sdk.tgz").assert_rejected("package_git_repository_in_tarball");
    stamp_release(&directory, "bundle").assert_rejected("package_git_bundle");
    for release in ["loose", "bare", "patch"] {
        stamp_release(&directory, release).assert_status(2);
    }
    directory.run("embed package -k key -m acme -o out/copy").assert_status(2);
    assert_no_output(&directory);

    directory.run_shell("rm -rf package/.git").assert_status(0);
    stamp_release(&directory, "package").assert_status(0);
}
