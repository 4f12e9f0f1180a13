//! Recipient lists on the command line. The parser's cases are unit tests of `record`.

use crate::support::{STAMP, TestDirectory, parse_json_lines};

const EXPORT: &str =
    "\u{feff}Customer ID,Company,Email\r\n1001,\"Acme, Inc.\",a@acme.example\r\n1002, \"Globex\r\nEurope\",\r\n,,\r\n";

fn read_recorded_ids(directory: &TestDirectory) -> Vec<serde_json::Value> {
    parse_json_lines(&directory.read_text("ledger")).iter().map(|line| line["message"].clone()).collect()
}

#[test]
fn a_table_is_stamped_by_its_column() {
    let directory = TestDirectory::new();
    directory.write("list", EXPORT);
    directory.run(STAMP).assert_rejected("list_column_required");
    directory.run(&format!("{STAMP} --column phone")).assert_rejected("list_unknown_column");
    assert!(!directory.path("out").exists());
    directory.run(&format!("{STAMP} --column COMPANY")).assert_status(0);
    assert_eq!(read_recorded_ids(&directory), ["Acme, Inc.", "Globex Europe"]);
}

#[test]
fn ids_are_normalized_and_deduplicated() {
    let directory = TestDirectory::new();
    let ids = ["../acme", "Zo\u{eb}", "東京"];
    directory.write("list", format!("\u{feff}{} \r\n\r\n\t\rZoe\u{308}", ids.join("\r\n")));
    let result = directory.run(&format!("{STAMP} --json")).assert_status(0).parse_json();
    assert_eq!(result["duplicates"], serde_json::json!([{ "message": "Zo\u{eb}", "line": 6, "first_line": 2 }]));
    assert_eq!(read_recorded_ids(&directory), ids);
    assert_eq!(directory.list_files("out").len(), ids.len());
}

#[test]
fn an_invalid_list_is_rejected_before_any_write() {
    let directory = TestDirectory::new();
    let long_id = format!("a\n{}", "x".repeat(256));
    let lists: [(_, &[u8]); _] = [
        ("empty", b" \n"),
        ("latin1", b"a\nZo\xeb\n"),
        ("control", b"a\0b\0"),
        ("long_id", long_id.as_bytes()),
        ("addresses", b"a@acme.example, b@globex.example\n"),
        ("summary_row", b"acme\nglobex\nTotal\n"),
    ];
    for (case, list) in lists {
        directory.write("list", list);
        directory.run(STAMP).assert_rejected(&format!("list_{case}"));
    }
    assert!(!directory.path("out").exists() && !directory.path("ledger").exists());
}
