//! Key files in every supported format, and keeping secrets out of the output.

use crate::support::{RunCommand, TestDirectory, change_digit_after};

#[test]
fn keygen_writes_a_private_pair_that_openssl_reads() {
    let directory = TestDirectory::new();
    directory.run("keygen -o new").assert_status(0);
    assert!(directory.run_shell("ls -l new").stdout.starts_with("-rw-------"));
    assert_eq!(
        directory.run_shell("openssl pkey -in new -pubout").assert_status(0).stdout,
        directory.read_text("new.pub")
    );

    let secret = directory.read("new");
    directory.run("keygen -o new").assert_rejected("keygen_secret_exists");
    assert_eq!(directory.read("new"), secret);
    directory.write("half.pub", "kept");
    directory.run("keygen -o half").assert_rejected("keygen_public_exists");
    assert!(!directory.path("half").exists());
}

#[test]
fn an_encrypted_key_is_the_same_key() {
    let directory = TestDirectory::with_marked_module();
    for subcommand in ["pkey -aes256", "pkcs8 -topk8 -scrypt", "pkcs8 -topk8 -outform DER"] {
        directory
            .run_shell(&format!("openssl {subcommand} -in key -passout pass:sesame -out encrypted"))
            .assert_status(0);
        let extract = |passphrase| {
            directory.create_command("extract marked.wasm -k encrypted").env("WASMTINT_PASSPHRASE", passphrase).run()
        };
        extract("sesame").assert_status(0);
        extract("wrong").assert_rejected("key_wrong_passphrase");
        directory.run("extract marked.wasm -k encrypted").assert_rejected("key_needs_passphrase");
    }
}

#[test]
fn der_keys_work() {
    let directory = TestDirectory::with_marked_module();
    directory.run_shell("openssl pkey -in key -outform DER -out secret.der; openssl pkey -in key -pubout -outform DER -out public.der").assert_status(0);
    directory.run("extract marked.wasm -k secret.der").assert_status(0);
    directory.run("verify marked.wasm --receipt receipt -K public.der").assert_status(0);
    directory.run("embed in.wasm -k key -m a -o secret.der").assert_rejected("output_is_der_key");
}

#[test]
fn openssh_keys_work() {
    let directory = TestDirectory::new();
    let listing =
        directory.run_shell("ssh-keygen -q -t ed25519 -N '' -f ssh; ssh-keygen -lf ssh.pub").assert_status(0).stdout;
    directory.run("embed in.wasm -k ssh -m a -o marked.wasm --receipt receipt").assert_status(0);
    let result = directory.run("verify marked.wasm --receipt receipt -K ssh.pub --json").assert_status(0).parse_json();
    assert_eq!(result["key"], listing.split(' ').nth(1).unwrap());

    directory.run_shell("ssh-keygen -q -p -a 2 -P '' -N sesame -f ssh").assert_status(0);
    directory.create_command("extract marked.wasm -k ssh").env("WASMTINT_PASSPHRASE", "sesame").run().assert_status(0);
    directory
        .create_command("extract marked.wasm -k ssh")
        .env("WASMTINT_PASSPHRASE", "wrong")
        .run()
        .assert_rejected("ssh_key_wrong_passphrase");
}

#[test]
fn whitespace_in_a_key_is_ignored() {
    let directory = TestDirectory::with_marked_module();
    let pem = directory.read_text("key");
    for saved in
        [format!("\u{feff}{}\r\n", pem.replace('\n', " \r\n  ")), pem.replace('\n', " "), pem.replace('\n', "\\n")]
    {
        directory.write("saved", saved);
        directory.run("extract marked.wasm -k saved").assert_status(0);
    }
}

#[test]
fn an_unusable_key_is_rejected_with_its_cause() {
    let directory = TestDirectory::with_marked_module();
    let script = "openssl genpkey -algorithm RSA -pkeyopt rsa_keygen_bits:1024 -out rsa
        ssh-keygen -q -t rsa -b 1024 -N '' -f ssh-rsa
        ssh-keygen -q -t ecdsa -N '' -f ssh-ecdsa";
    directory.run_shell(script).assert_status(0);
    let pem = directory.read_text("key");
    directory.write("short", &pem[..60]);
    directory.write("changed", change_digit_after(&pem, &pem[..60]));
    directory.write("changed.pub", directory.read("key.pub"));
    let keys =
        ["key.pub", "rsa", "ssh-rsa", "ssh-ecdsa", "short", "changed", "receipt", "in.wasm", "env://WASMTINT_UNSET"];
    let errors = keys.map(|key| directory.run(&format!("extract marked.wasm -k {key}")).assert_status(2).stderr);
    insta::assert_snapshot!("unusable_secret_keys", errors.concat());
    directory.run("verify marked.wasm --receipt receipt -K key").assert_rejected("key_secret_for_public");
    directory.run("verify marked.wasm --receipt receipt -K ssh-rsa.pub").assert_rejected("key_public_rsa");
}

#[test]
fn no_output_contains_a_secret() {
    let directory = TestDirectory::with_marked_module();
    let receipt: serde_json::Value = serde_json::from_str(&directory.read_text("receipt")).unwrap();
    let pem = directory.read_text("key");
    let secrets =
        [pem.lines().nth(1).unwrap(), receipt["layout_key"].as_str().unwrap(), receipt["signature"].as_str().unwrap()];
    directory.write("corrupt", directory.read_text("receipt").replace(secrets[1], &format!("{}x", secrets[1])));
    let commands = [
        "embed in.wasm -k key -m customer-1 -o again --receipt again.json",
        "extract marked.wasm -k key --json",
        "verify marked.wasm --receipt receipt -K key.pub --json",
        "verify marked.wasm --receipt corrupt -K key.pub",
        "verify marked.wasm --receipt key -K key.pub",
        "trace marked.wasm --ledger receipt -K key.pub --json",
        "trace marked.wasm --ledger key -K key.pub",
        "stamp in.wasm -k key --recipients key --out-dir out --ledger ledger",
        "inspect key",
        "inspect marked.wasm --function 3 --receipt receipt",
    ];
    let pasted =
        directory.create_command("extract marked.wasm -k").arg(&pem).run().assert_rejected("secret_in_argument");
    for output in commands.map(|command| directory.run(command)).iter().chain([&pasted]) {
        assert!(
            !secrets.iter().any(|secret| output.stdout.contains(secret) || output.stderr.contains(secret)),
            "{output:?}"
        );
    }
    assert!(!directory.path("out").exists());
}

#[test]
fn a_secret_passed_as_an_argument_is_not_echoed() {
    let directory = TestDirectory::with_marked_module();
    let script = r#"sed -n 2p key
        base64 -w0 key; echo
        base64 -w0 receipt; echo
        cat receipt
        openssl pkey -in key -outform DER | od -An -v -tx1 | tr -d ' \n'; echo
        ssh-keygen -q -t ed25519 -N '' -f ssh; sed '1d;$d' ssh | tr -d '\n'"#;
    for secret in directory.run_shell(script).assert_status(0).stdout.lines() {
        for prefix in ["-k=", "-k=env://", "--receipt=", "-K=keys/a", "--unknown="] {
            let output = directory
                .create_command("verify marked.wasm")
                .arg(format!("{prefix}{secret}"))
                .run()
                .assert_rejected("secret_in_argument");
            assert!(!output.stderr.contains(&secret[secret.len() - 24..]), "{output:?}");
        }
    }
    let seed = "01".repeat(32);
    assert!(
        !directory
            .run(&format!("extract marked.wasm -k {seed}"))
            .assert_rejected("key_argument_not_shown")
            .stderr
            .contains(&seed)
    );
}

#[test]
fn a_file_may_contain_several_public_keys() {
    let directory = TestDirectory::with_stamped_copies("a");
    directory
        .run_shell("ssh-keygen -q -t ed25519 -N '' -f ssh; cat other.pub ssh.pub key.pub >all.pub")
        .assert_status(0);
    directory.run("embed in.wasm -k ssh --to b -o b.wasm --ledger ledger").assert_status(0);
    for copy in ["out/a.wasm", "b.wasm"] {
        directory.run(&format!("trace {copy} --ledger ledger -K all.pub")).assert_status(0);
    }
}
