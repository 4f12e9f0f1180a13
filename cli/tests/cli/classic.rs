//! `wasmtint classic`.

use serde_json::json;

use crate::support::TestDirectory;

#[test]
fn bits_round_trip_through_a_graph_and_a_module() {
    let directory = TestDirectory::new();
    directory.write("graph", "p edge 20 2\ne 1 2\ne 2 3\n");
    for original in ["graph", "in.wasm"] {
        let embedded = directory.run(&format!("classic embed {original} -s QPS -b 0110 -o {original}.out"));
        embedded.assert_status(0).assert_snapshot(&format!("classic_embed_{}", original.replace('.', "_")));
        let extracted = directory.run(&format!("classic extract {original}.out --original {original} -s qps -l 4"));
        assert_eq!(extracted.assert_status(0).stdout, "0110\n");
    }
}

#[test]
fn results_have_the_documented_json_fields() {
    let directory = TestDirectory::new();
    directory.write("graph", "p edge 3 0\n");
    directory.write("large", "p edge 40 0\n");
    let run_json = |arguments: &str, status| {
        directory.run(&format!("classic {arguments} --json")).assert_status(status).parse_json()
    };
    let expected = json!({ "bits": 1, "colours": 2, "colours_before": 1, "edges": [[1, 3]] });
    assert_eq!(run_json("embed graph -s qps -b 1 -o out", 0), expected);
    assert_eq!(run_json("extract out --original graph -s qps", 0), json!({ "bits": "1", "undecided": 0 }));
    assert_eq!(run_json("ambiguity", 0), json!({ "messages": ["001", "011"], "edges": [[1, 2], [2, 3]] }));
    assert_eq!(run_json("ambiguity large", 1), json!({ "messages": null }));
}

#[test]
fn an_invalid_message_writes_nothing() {
    let directory = TestDirectory::new();
    directory.write("graph", "p edge 3 0\n");
    directory.run("classic embed graph -s qps -b 01 -o out").assert_rejected("classic_insufficient_capacity");
    directory.run("classic embed graph -s qps -b 012 -o out").assert_rejected("classic_invalid_digit");
    assert!(!directory.path("out").exists());
}
