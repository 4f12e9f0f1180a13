use std::collections::BTreeSet;
use std::sync::LazyLock;

use jiff::Timestamp;
use wasmtint_engine::data::Placement;
use wasmtint_engine::graph::WebEdge;
use wasmtint_engine::module::Module;

use super::diagram::MarkingStep;
use super::*;
use crate::demangle::format_function_label;
use crate::examine::{Claim, Examiner, InputFile, Trace, Tracer, UnreadInput};
use crate::record::{Ledger, ModuleHash, Receipt};
use crate::{EmbedOptions, Embedder, FunctionId, MarkedModule, Message, SecretKey};

const SAMPLE: &[u8] = include_bytes!("../../../cli/assets/sample.wasm");
const EMPTY_MODULE: &[u8] = b"\0asm\x01\0\0\0";

/// The sample, marked once for all tests.
struct Fixture {
    key: SecretKey,
    embedder: Embedder<'static>,
    marked: MarkedModule,
    receipt: Receipt,
}

impl Fixture {
    fn new(message: &str, options: &EmbedOptions) -> Self {
        let key = SecretKey::from_seed(&[1; 32]);
        let embedder = Embedder::new(SAMPLE, &key, options).unwrap();
        let marked = embedder.embed(&Message::new(message).unwrap()).unwrap();
        let receipt = Receipt::issue(&key, &marked.mark, ModuleHash::of(SAMPLE), ModuleHash::of(&marked.module));
        Self { key, embedder, marked, receipt }
    }

    fn render_report(&self, file_name: &str, suspect: &[u8]) -> String {
        let claim = Claim::from_receipt(self.receipt.clone(), &self.key.public_key()).unwrap();
        let finding =
            Examiner::default().with_report_data().verify(InputFile::new(file_name, suspect), &claim).unwrap();
        let arguments = CommandArguments {
            keys: vec!["keys/owner.key.pub".into()],
            record: Some("receipt.json".into()),
            ..CommandArguments::default()
        };
        let metadata = ReportMetadata { reference: Some("<img>".into()), ..ReportMetadata::new(Timestamp::UNIX_EPOCH) };
        Report::of_finding(&finding, &arguments, metadata).unwrap().to_html()
    }

    fn trace_file(&self, file_name: &str, suspect: &[u8]) -> Trace {
        let ledger = Ledger::read(self.receipt.to_json().as_bytes()).unwrap();
        let tracer = Tracer::new(ledger, &[self.key.public_key()]).unwrap();
        Examiner::default().with_report_data().trace(InputFile::new(file_name, suspect), &tracer).unwrap()
    }
}

static FIXTURE: LazyLock<Fixture> = LazyLock::new(|| Fixture::new("acme", &EmbedOptions::default()));

fn build_trace_report(traces: &[Trace]) -> Report<'_> {
    Report::of_traces(traces, &CommandArguments::default(), ReportMetadata::new(Timestamp::UNIX_EPOCH)).unwrap()
}

/// Returns the visible text of the first page, one line for each line of HTML that has text.
fn extract_first_page_text(html: &str) -> String {
    let first_page = html.split_once("<body>").unwrap().1.split_once("<p class=\"note\">").unwrap().0;
    let strip_tags = |line: &str| {
        String::from_iter(line.split('<').map(|piece| piece.split_once('>').map_or(piece, |(_, text)| text)))
    };
    let lines = first_page.lines().map(strip_tags).filter(|line| !line.is_empty());
    lines.map(|line| line.replace("&#39;", "'") + "\n").collect()
}

/// Parses the integer that follows each occurrence of `marker`. An empty cell is 0.
fn parse_integers_after(text: &str, marker: &str) -> Vec<i64> {
    let parse_integer = |suffix: &str| {
        let is_numeric = |character: &char| character.is_ascii_digit() || ",\u{2212}".contains(*character);
        let number = String::from_iter(suffix.chars().take_while(is_numeric)).replace(',', "").replace('\u{2212}', "-");
        if number.is_empty() { 0 } else { number.parse().unwrap() }
    };
    text.split(marker).skip(1).map(parse_integer).collect()
}

#[test]
fn report_of_a_detected_mark_is_self_contained_and_has_no_secret() {
    let html = FIXTURE.render_report("suspect.wasm", &FIXTURE.marked.module);
    insta::assert_snapshot!(extract_first_page_text(&html));
    assert!(html.contains("<pre>wasmtint verify suspect.wasm --receipt receipt.json -K owner.key.pub</pre>"));
    assert!(html.contains("data-function=") && html.contains("class=\"constraint\""));
    let receipt_fields: serde_json::Value = serde_json::from_str(&FIXTURE.receipt.to_json()).unwrap();
    for secret_field in ["layout_key", "signature", "receipt_signature"] {
        assert!(!html.contains(&receipt_fields[secret_field].as_str().unwrap()[..16]), "{secret_field}");
    }
    for forbidden in ["<script", "src=", "href=", "url(", "<sup"] {
        assert!(!html.contains(forbidden), "{forbidden}");
    }
}

#[test]
fn report_of_a_module_without_code_states_no_odds() {
    for source in ["(module)", "(module (func))", "(component)"] {
        let suspect = wat::parse_str(source).unwrap();
        let text = extract_first_page_text(&FIXTURE.render_report("a.wasm", &suspect));
        let text = text.replace(&format!("{} bytes SHA-256 {}", suspect.len(), ModuleHash::of(&suspect)), "[FILE]");
        insta::allow_duplicates!(insta::assert_snapshot!("report_without_code", text));
    }
}

#[test]
fn evidence_table_and_map_add_up_to_the_detection() {
    let html = FIXTURE.render_report("a.wasm", &FIXTURE.marked.module);
    let table = html.split_once("numeric with-total").unwrap().1.split_once("</table>").unwrap().0;
    let rows: Vec<_> = table.split("<tr>").skip(2).map(|row| parse_integers_after(row, "</td> <td>")).collect();
    let (total_row, other_rows) = rows.split_last().unwrap();
    assert_eq!(*total_row, [0, 1].map(|column| other_rows.iter().map(|row| row[column]).sum::<i64>()));
    let markers = [">agreeing sites: ", ">disagreeing: ", "diagram omits "];
    let site_count = markers.into_iter().flat_map(|marker| parse_integers_after(&html, marker)).sum();
    assert_eq!(*total_row, [site_count, FIXTURE.marked.detection.evidence_bits as i64]);
}

#[test]
fn untrusted_text_is_escaped() {
    let fixture = Fixture::new("<img src=x>\u{202e}'", &EmbedOptions { payload: false, ..EmbedOptions::default() });
    let mut function_names = wasm_encoder::NameMap::new();
    for function in Module::parse(SAMPLE).unwrap().functions {
        function_names.append(function.wasm_index, "</title><img>\0");
    }
    let mut name_section = wasm_encoder::NameSection::new();
    name_section.functions(&function_names);
    let mut suspect = fixture.marked.module.clone();
    wasm_encoder::Section::append_to(&name_section, &mut suspect);

    let html = fixture.render_report("-$(x)'<img>.wasm", &suspect);
    assert!(!html.contains("<img") && !html.contains(['\0', '\u{202e}']));
    assert!(html.contains("&#60;img src=x&#62;\\u{202e}&#39;") && html.contains("&#60;/title&#62;&#60;img&#62;"));
    assert!(html.replace("&#39;", "'").contains(r"verify './-$(x)'\''&#60;img&#62;.wasm' --receipt"));
}

#[test]
fn collector_keeps_every_match_or_else_the_largest_module() {
    let collect = |files: &[(&str, &[u8])]| {
        let mut collector = TraceCollector::default();
        collector.add_result(Err(UnreadInput::new("locked", "permission denied")));
        for (file_name, suspect) in files {
            collector.add_result(Ok(FIXTURE.trace_file(file_name, suspect)));
        }
        let traces = collector.finish(Vec::new());
        assert!(!build_trace_report(&traces).is_complete());
        Vec::from_iter(traces.into_iter().map(|trace| trace.suspect_name))
    };
    let marked = &FIXTURE.marked.module[..];
    assert_eq!(collect(&[("a", EMPTY_MODULE), ("b", SAMPLE), ("c", EMPTY_MODULE)]), ["b"]);
    assert_eq!(collect(&[("a", SAMPLE), ("b", marked), ("c", SAMPLE), ("d", marked)]), ["b", "d"]);
}

#[test]
fn seal_correction_is_the_rounded_up_log2_of_the_hypothesis_ratio() {
    let traces = [FIXTURE.trace_file("a.wasm", &FIXTURE.marked.module)];
    let mut report = build_trace_report(&traces);
    for (receipt_count, dating, expected_bits) in [
        (1, Dating::NoToken, 0.0),
        (4, Dating::NoToken, 2.0),
        (5, Dating::NoToken, 3.0),
        (usize::MAX, Dating::NoToken, f64::from(usize::BITS)),
        (5, Dating::NotSealed, 0.0),
    ] {
        report.seal = Some(model::SealReference { hash: ModuleHash::of(b""), receipt_count });
        report.entries[0].dating = dating;
        assert_eq!(report.compute_seal_correction_bits(&report.entries[0]), expected_bits, "{receipt_count}");
    }
}

#[test]
fn only_a_trusted_token_proves_a_claim() {
    let traces = [FIXTURE.trace_file("a.wasm", &FIXTURE.marked.module)];
    let mut report = build_trace_report(&traces);
    let stamp = TimeStamp { stated_time: Timestamp::UNIX_EPOCH, authority: "CN=tsa".into() };
    for (dating, expected_answer) in [
        (Dating::NoSeal, Answer::No),
        (Dating::NoToken, Answer::No),
        (Dating::Unchecked(stamp.clone()), Answer::NotChecked),
        (Dating::Untrusted { stamp: stamp.clone(), reason: String::new() }, Answer::No),
        (Dating::Trusted { stamp, root: "CN=root".into() }, Answer::Yes),
    ] {
        report.entries[0].dating = dating;
        let is_trusted = expected_answer == Answer::Yes;
        assert_eq!(report.evaluate_checks()[0].answer, expected_answer);
        assert_eq!([report.is_proved(), report.get_date_warning().is_none()], [is_trusted; 2]);
    }
}

#[test]
fn marked_copy_satisfies_the_constraint_edges_of_its_receipt() {
    let MarkedModule { module, mark, .. } = &FIXTURE.marked;
    let (mut satisfied_count, mut violated_count) = (0, 0);
    for function in Module::parse(module).unwrap().functions {
        let graph = build_constrained_graph(module, function.wasm_index, mark).unwrap();
        for edge in graph.raw_edges().iter().filter(|edge| edge.weight == WebEdge::Constraint) {
            match graph[edge.source()].marked_colour == graph[edge.target()].marked_colour {
                true => violated_count += 1,
                false => satisfied_count += 1,
            }
        }
    }
    assert!(satisfied_count > 20 && satisfied_count > 10 * violated_count, "{satisfied_count}, {violated_count}");
}

#[test]
fn excerpts_are_small_cover_every_web_and_show_each_step() {
    let Fixture { embedder, marked, .. } = &*FIXTURE;
    let function_indices = 0..embedder.module().functions.len();
    let graphs = function_indices.map(|index| embedder.build_graph(FunctionId::Position(index), marked).unwrap());
    let graph = graphs.max_by_key(|graph| graph.node_count()).unwrap();
    let excerpts = GraphExcerpt::split_graph(&graph);
    assert!(excerpts.len() > 2 && excerpts.iter().all(|excerpt| excerpt.webs.len() <= 24));
    assert_eq!(BTreeSet::from_iter(excerpts.iter().flat_map(|excerpt| &excerpt.webs)).len(), graph.node_count());

    let excerpt = &excerpts[GraphExcerpt::find_most_changed(&excerpts)];
    let has_class = |step, class: &str| excerpt.render_graph(step).contains(&format!("class=\"{class}\""));
    let has_constraint = |step| has_class(step, "unmet") || has_class(step, "constraint");
    assert_eq!(MarkingStep::ALL.map(has_constraint), [false, true, true]);
    assert_eq!(MarkingStep::ALL.map(|step| has_class(step, "moved")), [false, false, true]);
    assert_eq!(excerpt.to_svg("<b>").matches("data-web=").count(), 4 * excerpt.webs.len());
    assert_eq!(render_graph_dot(&graph).matches(" -- ").count(), graph.edge_count());
}

#[test]
fn listing_shows_recolored_webs_and_swaps() {
    const LOCAL_GET_OPCODE: u8 = 0x20;
    // With every site selected, each kind of swap occurs, whichever the size budget prefers.
    let fixture = Fixture::new("acme", &EmbedOptions { max_growth_percent: Some(100.0), ..EmbedOptions::default() });
    let (visualizer, module) = (MarkVisualizer::new(&fixture.embedder, &fixture.marked), fixture.embedder.module());
    let example = visualizer.render_function(visualizer.select_example_function().unwrap(), None).unwrap();
    assert!(example.recolored_web_count > 0 && example.swap_count > 0);

    let mut operators = BTreeSet::new();
    for FunctionEntry { function_index, .. } in visualizer.list_functions(usize::MAX) {
        let listing = visualizer.disassemble_function(function_index, None).unwrap();
        assert_eq!(listing.swaps.len(), visualizer.render_function(function_index, None).unwrap().swap_count.min(40));
        let body = module.body(&module.functions[function_index]);
        for line in &listing.lines {
            assert!(!line.text.contains(';'), "{}", line.text);
            if line.web.is_some() {
                let opcode_index = usize::from(body[line.offset as usize] - LOCAL_GET_OPCODE);
                assert!(
                    line.text.starts_with(["local.get ", "local.set ", "local.tee "][opcode_index]),
                    "{}",
                    line.text
                );
            }
        }
        for swap in listing.swaps {
            assert!(!swap.first.is_empty() && !swap.second.is_empty() && swap.first.len() <= 9);
            operators.insert(swap.operator.map(|pair| pair.join(" ")));
        }
    }
    assert!(operators.contains(&None) && operators.contains(&Some("i32.add i32.add".into())), "{operators:?}");
}

#[test]
fn each_function_of_a_component_has_its_own_view() {
    let mut component = wasm_encoder::Component::new();
    for module in [&wat::parse_str("(module (func))").unwrap()[..], SAMPLE] {
        component.section(&wasm_encoder::RawSection { id: 1, data: module });
    }
    let component = component.finish();
    let embedder = Embedder::new(&component, &FIXTURE.key, &EmbedOptions::default()).unwrap();
    let marked = embedder.embed(&Message::new("acme").unwrap()).unwrap();
    let (visualizer, functions) = (MarkVisualizer::new(&embedder, &marked), &embedder.module().functions);
    assert_eq!(functions[0].wasm_index, functions[1].wasm_index);
    assert!(
        visualizer.render_function(0, None).unwrap().web_count == 0
            && visualizer.render_function(1, None).unwrap().web_count > 0
    );
    assert!(
        visualizer.render_function(functions.len(), None).is_err()
            && visualizer.disassemble_function(functions.len(), None).is_err()
    );
}

#[test]
fn evidence_map_counts_every_agreeing_site() {
    let svg = MarkVisualizer::new(&FIXTURE.embedder, &FIXTURE.marked).render_evidence_map(600);
    let expected_count: u32 =
        FIXTURE.marked.detection.function_agreement.iter().map(|agreement| agreement.agreeing).sum();
    assert_eq!(parse_integers_after(&svg, "Agreeing sites: ").into_iter().sum::<i64>(), i64::from(expected_count));
    assert!(svg.matches("data-function").count() <= 100);
}

#[test]
fn memory_diagram_groups_objects_by_displacement() {
    let placements = [(0, 8), (4, 12), (8, 0), (12, 4), (16, 16)].map(|(from, to)| Placement { from, to, size: 4 });
    let view = MemoryView::new(&placements, 600);
    assert_eq!(parse_integers_after(&view.svg, "Objects: "), [2, 2, 1]);
    assert_eq!((view.object_count, view.moved_object_count), (5, 4));
    assert!(!MemoryView::new(&[], 600).svg.contains("NaN"));
}

#[test]
fn functions_are_labeled_by_demangled_name_or_export() {
    let source =
        r#"(module (func $_ZN3app4draw17h82bc506898fbc16dE) (func $_ZN99shortE) (func (export "run")) (func))"#;
    let bytes = wat::parse_str(source).unwrap();
    let module = Module::parse(&bytes).unwrap();
    let names = wasmtint_engine::debug_info::FunctionNames::parse(&module);
    let labels: Vec<String> = module.functions.iter().map(|function| format_function_label(&names, function)).collect();
    assert_eq!(labels, ["function 0 (app::draw)", "function 1 (_ZN99shortE)", "function 2 (run)", "function 3"]);
}

#[test]
fn report_of_unresolved_marks_lists_the_required_originals() {
    let mut unresolved_trace = FIXTURE.trace_file("leak.wasm", EMPTY_MODULE);
    unresolved_trace.modules[0].unresolved = 1;
    unresolved_trace.modules[0].required_originals =
        vec![crate::examine::RequiredOriginal { release: Some("2.1".into()), sha256: ModuleHash::of(SAMPLE) }];
    let mut collector = TraceCollector::default();
    collector.add_result(Ok(unresolved_trace));
    collector.add_result(Ok(FIXTURE.trace_file("larger.wasm", SAMPLE)));
    let traces = collector.finish(Vec::new());
    let report = build_trace_report(&traces);
    assert!(report.is_unresolved() && report.export_receipts().is_empty());
    insta::assert_snapshot!(extract_first_page_text(&report.to_html()));
}
