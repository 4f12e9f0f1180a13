//! QP, QPS and QPI on corpus modules.

use std::path::Path;

use wasmtint_core::classic::{self, Host, Scheme, seeded_bits};
use wasmtint_core::stress::Transformation;
use wasmtint_tests::{create_node_command, get_corpus_path, read_corpus_module, run_command};

#[test]
fn marked_modules_preserve_behavior_and_contain_their_bits() {
    for (name, scheme) in [("lua", Scheme::Qp), ("png", Scheme::Qps), ("lua", Scheme::Qpi)] {
        let original = read_corpus_module(name);
        let marked = classic::embed(&original, scheme, seeded_bits(1)).unwrap();
        let score = classic::score(&marked.module, &original, scheme, 1).unwrap();
        assert!(marked.bit_count > 300 && score.error_count == 0);
        assert_eq!(score.correct_count + score.erasure_count, marked.bit_count);
        assert_eq!(score.erasure_count > 0, scheme == Scheme::Qp);
        let unmarked_score = classic::score(&original, &original, scheme, 1).unwrap();
        assert!((unmarked_score.accuracy - 0.5).abs() < 0.05, "{scheme}: {unmarked_score:?}");

        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, &marked.module).unwrap();
        let run_workload =
            |path: &Path| run_command(create_node_command("tests/behaviour/clients/run.mjs").arg(name).arg(path));
        assert_eq!(run_workload(file.path()), run_workload(&get_corpus_path(name)), "{scheme}");
    }
}

#[test]
fn a_short_message_is_extracted_from_a_module() {
    let (host, message) = (Host::parse(&read_corpus_module("mappings")).unwrap(), "0110100111010001");
    for scheme in [Scheme::Qps, Scheme::Qpi] {
        let marked = host.embed(scheme, &message.parse().unwrap()).unwrap();
        assert_eq!(host.extract(&marked.output, scheme, Some(message.len())).unwrap().bits, message);
    }
}

#[test]
fn reordered_functions_are_matched() {
    let original = read_corpus_module("png");
    let marked = classic::embed(&original, Scheme::Qps, seeded_bits(1)).unwrap();
    let shuffled = Transformation::ShuffleFunctions.apply(&marked.module, 1).unwrap();
    assert!(classic::score(&shuffled, &original, Scheme::Qps, 1).unwrap().accuracy > 0.95);
}
