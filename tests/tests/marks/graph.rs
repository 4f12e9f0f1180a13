//! The interference graph, and its coloring before and after marking.

use wasmtint_core::{EmbedOptions, Embedder};
use wasmtint_engine::graph::{WebEdge, build_function_graph};
use wasmtint_engine::module::Module;
use wasmtint_tests::{create_message, create_test_key, read_sample};

#[test]
fn both_colorings_are_proper_and_the_marked_one_satisfies_the_constraint_edges() {
    let original = read_sample();
    let embedder = Embedder::new(&original, &create_test_key(1), &EmbedOptions::default()).unwrap();
    let marked = embedder.embed(&create_message("customer")).unwrap();
    let (mut originally_violated_count, mut recolored_count) = (0, 0);
    for function in Module::parse(&original).unwrap().functions {
        let graph = embedder.build_graph(function.wasm_index, &marked).unwrap();
        for edge in graph.raw_edges() {
            let (source, target) = (&graph[edge.source()], &graph[edge.target()]);
            assert_ne!(source.marked_colour, target.marked_colour);
            assert!(edge.weight == WebEdge::Constraint || source.colour != target.colour);
            originally_violated_count += usize::from(source.colour == target.colour);
        }
        recolored_count += graph.node_weights().filter(|web| web.colour != web.marked_colour).count();

        let mut expected_webs: Vec<_> =
            graph.node_weights().map(|web| (web.marked_colour, web.accesses.len())).collect();
        let marked_graph = build_function_graph(&marked.module, function.wasm_index).unwrap();
        let mut actual_webs: Vec<_> = marked_graph.node_weights().map(|web| (web.colour, web.accesses.len())).collect();
        expected_webs.sort_unstable();
        actual_webs.sort_unstable();
        assert_eq!(expected_webs, actual_webs);
    }
    assert!(originally_violated_count > 50 && recolored_count > 50, "{originally_violated_count}, {recolored_count}");
}

#[test]
fn webs_follow_reaching_definitions() {
    let module = wat::parse_str(
        "(module (func (param $p i32) (result i32) (local $x i32)
            (local.set $x (i32.const 1)) (drop (local.get $x))
            (if (local.get $p) (then (local.set $x (i32.const 2))) (else (local.set $x (i32.const 3))))
            (local.get $x)))",
    );
    let graph = build_function_graph(&module.unwrap(), 0).unwrap();
    let webs: Vec<_> = graph.node_weights().map(|web| (web.colour, web.accesses.len(), web.is_merge)).collect();
    assert_eq!(webs, [(0, 1, true), (1, 2, false), (1, 3, true)]);
    let edges: Vec<_> = graph.raw_edges().iter().map(|edge| (edge.source().index(), edge.target().index())).collect();
    assert_eq!(edges, [(0, 1)]);
}
