//! `--report`, and the diagrams of `inspect`.

use wasmtint_core::record::ModuleHash;

use crate::support::{TestDirectory, parse_json_lines};

/// The HTML of a report.
struct ReportPage(String);

impl ReportPage {
    /// Runs `command` with `--report`.
    fn create(directory: &TestDirectory, command: &str, expected_status: i32) -> Self {
        directory.run(&format!("{command} --report report.html")).assert_status(expected_status);
        Self(directory.read_text("report.html"))
    }

    /// Returns the text, without tags, between each `start` marker and the next `end` marker.
    fn extract_text(&self, start: &str, end: &str) -> Vec<String> {
        let strip_tags = |html: &str| {
            let text: String =
                format!(">{html}").split('<').filter_map(|piece| Some(piece.split_once('>')?.1)).collect();
            text.replace("&#39;", "'").trim().to_owned()
        };
        self.0.split(start).skip(1).map(|suffix| strip_tags(suffix.split_once(end).unwrap().0)).collect()
    }

    /// Returns the first cell of each table row with `label`.
    fn get_rows(&self, label: &str) -> Vec<String> {
        self.extract_text(&format!("<th>{label}</th>"), "</td>")
    }

    /// Returns the headline, the claim, the warnings and the rows with `labels`, one on each line.
    fn summarize(&self, labels: &[&str]) -> String {
        let verdict = self.extract_text("<h2>", "</section>").remove(0);
        let rows =
            labels.iter().flat_map(|label| self.get_rows(label).into_iter().map(move |row| format!("{label}: {row}")));
        Vec::from_iter(verdict.lines().map(String::from).chain(rows)).join("\n")
    }

    /// Runs the printed commands, and asserts that the report has every value that they return.
    fn assert_reproducible(&self, directory: &TestDirectory) {
        let run_command = |command: &String| {
            directory.run_shell(&format!("wasmtint() {{ \"$W\" \"$@\"; }}; {command} --json")).stdout
        };
        let mut expected_values = Vec::new();
        for result in parse_json_lines(&String::from_iter(self.extract_text("<pre>", "</pre>").iter().map(run_command)))
        {
            let shared_percent = result["shared"].as_f64().map(|fraction| (fraction * 1000.0).floor() / 10.0);
            expected_values.extend(shared_percent.map(|percent| format!("{percent:.1}% of")));
            for detection in result["matches"].as_array().cloned().unwrap_or(vec![result]) {
                for (field, prefix) in [("evidence_bits", ""), ("evidence_bits_without_original", "original: ")] {
                    expected_values
                        .extend(detection[field].as_f64().map(|bits| format!("{prefix}{} bits.", bits as u32)));
                }
            }
        }
        let printed = [self.get_rows("Evidence"), self.get_rows("Shared code")].concat().join(" ").replace(',', "");
        assert!(expected_values.len() >= self.get_rows("Evidence").len().max(1));
        assert!(expected_values.iter().all(|value| printed.contains(value)), "{expected_values:?} in {printed}");
    }
}

#[test]
fn report_contains_no_secret_and_its_command_reproduces_it() {
    let directory = TestDirectory::with_marked_module();
    directory.run("embed in.wasm -k key --to acme -o acme.wasm --ledger ledger --release v1").assert_status(0);
    directory
        .run_shell("cat receipt >>ledger; gzip -k in.wasm acme.wasm; $W seal ledger -k key -o seal")
        .assert_status(0);
    directory.create_authority();
    directory.issue_token("seal", "tsa", "");
    let receipts = parse_json_lines(&directory.read_text("ledger"));
    for command in [
        "verify marked.wasm -k ./key -m customer-1",
        "verify acme.wasm -k key -m acme --original in.wasm",
        "verify marked.wasm --receipt receipt -K key.pub --original in.wasm.gz --among 1000",
        "verify marked.wasm --receipt receipt -k key",
        "trace acme.wasm.gz marked.wasm --ledger ledger -K key.pub --original in.wasm --seal seal --case case.zip \
         --with-original",
        "audit case.zip -K key.pub --tsa-root root.pem",
        "compare in.wasm.gz acme.wasm",
    ] {
        let page = ReportPage::create(&directory, command, 0);
        page.assert_reproducible(&directory);
        assert!(!page.0.contains(directory.read_text("key").lines().nth(1).unwrap()));
        for receipt in &receipts {
            assert!(["layout_key", "signature"].iter().all(|field| !page.0.contains(receipt[field].as_str().unwrap())));
        }
        let has_root = command.contains("--tsa-root");
        assert_eq!(page.get_rows("Is the claim dated?") == ["Yes"], has_root, "{command}");
        assert_eq!(page.0.contains("class=\"warning\""), !has_root, "{command}");
    }
    let case_report = directory.read_zip_members("case.zip").remove("report.html").unwrap();
    ReportPage(String::from_utf8(case_report).unwrap()).assert_reproducible(&directory);
}

#[test]
fn report_options_are_validated() {
    let directory = TestDirectory::with_marked_module();
    let verify = "verify marked.wasm -k key -m customer-1";
    directory.run(&format!("{verify} --report marked.wasm")).assert_rejected("report_over_input");
    directory.run(&format!("{verify} --report -")).assert_rejected("report_to_standard_output");
    directory.run(&format!("{verify} --owner me")).assert_rejected("report_metadata_without_report");
}

#[test]
fn report_cites_the_matching_release_and_the_files_as_given() {
    let directory = TestDirectory::new();
    directory.write("next.wasm", [&directory.read("in.wasm")[..], b"\0\x02\x01x"].concat());
    directory.run("embed in.wasm -k key --to acme -o acme.wasm --ledger ledger --release v1").assert_status(0);
    directory.run("embed next.wasm -k key --to acme -o later.wasm --ledger ledger --release v2").assert_status(0);
    directory.run_shell("gzip -k in.wasm acme.wasm").assert_status(0);
    let trace = "trace acme.wasm.gz --ledger ledger -K key.pub --original in.wasm.gz";
    let page =
        ReportPage::create(&directory, &format!("{trace} --owner O --examiner E --reference R-1 --found-at F"), 0);
    let hash_file = |path: &str| ModuleHash::of(&directory.read(path)).to_string();
    for (label, path) in [("Suspect", "acme.wasm.gz"), ("Inside it", "acme.wasm"), ("Original", "in.wasm.gz")] {
        let row = page.get_rows(label).remove(0).replace(',', "");
        assert!(
            row.contains(&hash_file(path)) && row.contains(&format!(" {} bytes", directory.read(path).len())),
            "{row}"
        );
    }
    assert!(page.get_rows("Release")[0].contains(&hash_file("in.wasm")) && page.0.contains("R-1"));
    assert!(!page.0.contains(&hash_file("next.wasm")) && !page.0.contains(&hash_file("later.wasm")));
    insta::assert_snapshot!("copy_mark", page.summarize(&["Other marks", "Owner", "Examiner", "Found at"]));

    let page = ReportPage::create(&directory, "trace next.wasm --ledger ledger -K key.pub --original in.wasm", 1);
    insta::assert_snapshot!("shared_code_without_mark", page.summarize(&["Shared code"]));
    let page = ReportPage::create(&directory, "trace in.wasm --ledger ledger -K key.pub", 1);
    insta::assert_snapshot!("no_mark", page.summarize(&["Other marks"]));
}

#[test]
fn report_lists_every_recipient() {
    let directory = TestDirectory::with_stamped_copies("acme\nglobex\ninitech\n");
    directory.run_shell("tar -cf both.tar out/acme.wasm out/globex.wasm").assert_status(0);
    let page = ReportPage::create(&directory, "trace both.tar --ledger ledger -K key.pub --case case.zip", 0);
    page.assert_reproducible(&directory);
    insta::assert_snapshot!("two_recipients", page.summarize(&["Recipient", "Other marks"]));
    let audit_page = ReportPage::create(&directory, "audit case.zip -K key.pub", 0);
    assert_eq!(audit_page.get_rows("Evidence"), page.get_rows("Evidence"));
}

#[test]
fn report_of_a_message_mark_claims_only_its_message() {
    let directory = TestDirectory::with_marked_module();
    directory.write("leak.wasm", [&directory.read("marked.wasm")[..], b"\0\x02\x01x"].concat());
    let page = ReportPage::create(&directory, "verify leak.wasm --receipt receipt -K key.pub", 0);
    assert!(["Recipient", "Release", "Marked copy"].iter().all(|label| page.get_rows(label).is_empty()));
    insta::assert_snapshot!("message_mark", page.summarize(&["Message", "Is it tied to this program?"]));
}

#[test]
fn inspect_draws_a_function_with_its_constraint_edges() {
    let directory = TestDirectory::with_marked_module();
    let largest_function = directory.run("inspect in.wasm --json").assert_status(0).parse_json()["largest"][0].take();
    let inspect = |arguments: &str| directory.run(&format!("inspect --function {} {arguments}", largest_function[0]));
    let unmarked = inspect("in.wasm --json").assert_status(0).parse_json();
    assert_eq!((&unmarked["webs"], &unmarked["constraint_edges"]), (&largest_function[1], &0.into()));
    assert_eq!(unmarked["graph"], inspect("in.wasm").stdout);
    for mark_arguments in ["in.wasm -k key -m customer-1", "marked.wasm --receipt receipt"] {
        let marked = inspect(&format!("{mark_arguments} -o graph.SVG --json")).assert_status(0).parse_json();
        assert!(marked["constraint_edges"].as_u64().unwrap() > 0);
        assert!(directory.read_text("graph.SVG").contains("<svg"));
    }
    inspect("in.wasm --format svg --part 0").assert_rejected("diagram_part_out_of_range");
    directory.run("inspect in.wasm --function 99999").assert_rejected("diagram_function_out_of_range");
    directory.run("inspect in.wasm -o graph.dot").assert_rejected("diagram_without_function");
}
