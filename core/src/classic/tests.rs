use super::dimacs::{format_coloring, parse_coloring, parse_graph};
use super::graph::Graph;
use super::scheme::{Edge, find_qp_collision};
use super::*;

fn embed_edges(scheme: Scheme, graph: &Graph, digits: &str) -> Vec<Edge> {
    scheme.embed_bits(graph, &mut digits.chars().map(|digit| digit == '1')).constraint_edges()
}

fn list_vertex_pairs(vertex_count: usize) -> impl Iterator<Item = Edge> {
    (0..vertex_count).flat_map(|u| (0..u).map(move |v| (u, v)))
}

#[test]
fn each_scheme_adds_the_edges_of_its_published_rule() {
    let path = parse_graph(b"p edge 5 4\ne 1 2\ne 2 3\ne 3 4\ne 4 5\n").unwrap();
    assert_eq!(embed_edges(Scheme::Qp, &path, "01101"), [(0, 2), (1, 4), (2, 0), (3, 0), (4, 1)]);
    assert_eq!(embed_edges(Scheme::Qps, &Graph::new(7), "1000"), [(0, 2), (3, 4)]);
    assert_eq!(embed_edges(Scheme::Qpi, &Graph::new(7), "1010"), [(0, 2), (1, 3), (4, 6)]);
}

#[test]
fn colorings_are_proper_and_only_qp_has_erasures() {
    const VERTEX_COUNT: usize = 40;
    let mut erasure_count = 0;
    for (seed, scheme) in (0..90).zip(Scheme::ALL.into_iter().cycle()) {
        // A random graph with an edge probability from 1/4 to 1/32.
        let (mut graph, mut random_bits) = (Graph::new(VERTEX_COUNT), seeded_bits(seed));
        let has_edge = |_: &Edge| random_bits.by_ref().take(2 + seed as usize % 4).all(|bit| bit);
        list_vertex_pairs(VERTEX_COUNT).filter(has_edge).for_each(|(u, v)| graph.add_edge(u, v));
        let coloring = scheme.embed_bits(&graph, &mut seeded_bits(seed));
        let original_edges = list_vertex_pairs(VERTEX_COUNT).filter(|&(u, v)| graph.has_edge(u, v));
        assert!(
            original_edges.chain(coloring.constraint_edges()).all(|(u, v)| coloring.colors[u] != coloring.colors[v])
        );

        let file = format_coloring(&coloring.colors);
        let decoded = scheme.extract_bits(&graph, &parse_coloring(file.as_bytes(), VERTEX_COUNT).unwrap());
        assert!(decoded.len() == coloring.encoded_bits.len() && decoded.len() > 5);
        for (actual, expected) in decoded.into_iter().zip(seeded_bits(seed)) {
            assert!(actual == Some(expected) || (actual.is_none() && scheme == Scheme::Qp));
            erasure_count += usize::from(actual.is_none());
        }
    }
    assert!(erasure_count > 0);
}

#[test]
fn qp_maps_two_messages_to_one_graph() {
    let graph = Graph::new(3);
    let [first, second] = find_qp_collision(&graph).unwrap().messages;
    assert_ne!(first, second);
    let add_constraints = |message: Vec<bool>| {
        let mut constrained = graph.clone();
        for (u, v) in Scheme::Qp.embed_bits(&graph, &mut message.into_iter()).constraint_edges() {
            constrained.add_edge(u, v);
        }
        constrained
    };
    assert_eq!(add_constraints(first), add_constraints(second));
    assert!(find_qp_collision(&Graph::new(40)).is_none());
}

#[test]
fn dimacs_parsing_tolerates_formatting_and_reports_line_numbers() {
    let expected = parse_graph(b"p edge 3 2\ne 1 2\ne 3 2\n").unwrap();
    let reformatted = "\u{feff}c A path\r\n\r\nP COL 3 4\r\n  E 1\t2 \r\ne 2 1\r\ne 3 2\r\ne 2 3";
    assert_eq!(parse_graph(reformatted.as_bytes()).unwrap(), expected);
    for invalid_line in ["e 0 1", "e 1 4", "e 1", "x 1 2", "p edge 3 1"] {
        let result = parse_graph(format!("p edge 3 1\n{invalid_line}").as_bytes());
        assert!(matches!(result, Err(DimacsError::InvalidLine { line_number: 2, .. })), "{invalid_line}");
    }
    assert!(matches!(parse_graph(b"p edge 3 3\ne 1 2"), Err(DimacsError::MissingEdges { .. })));
    assert!(matches!(parse_graph(b"p edge 99999999999 0"), Err(DimacsError::TooManyVertices(_))));
    assert!(matches!(parse_coloring(b"l 1 1\nl 3 1", 3), Err(DimacsError::UncoloredVertex(2))));
    assert!(matches!(parse_coloring(b"l 1 1\nl 1 2", 1), Err(DimacsError::InvalidLine { line_number: 2, .. })));
}

#[test]
fn moves_are_coalesced_and_new_colors_become_new_locals() {
    let statement = "(local.set 1 (i32.const 1)) (local.set 0 (local.get 1)) (drop (local.get 0))";
    let original = wat::parse_str(format!("(module (func (local i32 i32) {}))", statement.repeat(7))).unwrap();
    // Fourteen webs coalesce into seven vertices of one color. QPI gives three of them a new color.
    let marked = embed(&original, Scheme::Qpi, [false; 9]).unwrap();
    assert_eq!(marked.bit_count, 3);
    assert!(wasmprinter::print_bytes(&marked.module).unwrap().contains("(local i32 i32 i32 i32)"));
}
