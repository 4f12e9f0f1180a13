//! Applies a scheme to a module by reallocating its locals. Each function has one interference graph per value type,
//! whose vertices are the recolorable def-use webs in code order.

use std::collections::BTreeMap;

use petgraph::visit::EdgeRef;
use wasm_encoder::Encode;
use wasm_encoder::reencode::{Reencode, RoundtripReencoder};
use wasmparser::{ValType, Validator};
use wasmtint_engine::analysis::FunctionAnalysis;
use wasmtint_engine::graph::build_web_graph;
use wasmtint_engine::module::editable::{EditableModule, map_core_modules};
use wasmtint_engine::module::locals::LocalDeclarations;
use wasmtint_engine::module::{FEATURES, Function, Module};
use wasmtint_engine::{align, debug_info};

use super::graph::Graph;
use super::{ClassicError, Scheme, Score, seeded_bits};

const LOCAL_GET_OPCODE: u8 = 0x20;

/// Reference types are not reallocated, because they cannot be compared between two modules.
const ALLOCATED_TYPES: [ValType; 5] = [ValType::I32, ValType::I64, ValType::F32, ValType::F64, ValType::V128];

/// A module that was marked with a classic scheme.
#[non_exhaustive]
pub struct MarkedModule {
    /// The binary, without debug information, annotations, relocations or a signature.
    pub module: Vec<u8>,
    /// The number of bits that were embedded.
    pub bit_count: usize,
    /// The change in the total size of the function bodies.
    pub added_bytes: isize,
}

/// The recolorable webs of one value type in one function.
struct RegisterClass {
    value_type: ValType,
    web_indices: Vec<usize>,
    /// The vertex of each of `web_indices`. Coalesced webs have the same vertex.
    vertices: Vec<usize>,
    graph: Graph,
    /// The local index of each color. Higher colors need new locals.
    color_locals: Vec<u32>,
}

/// Returns the web index and the local index of each recolorable web of `value_type`.
fn list_recolorable_webs(analysis: &FunctionAnalysis, value_type: ValType) -> impl Iterator<Item = (usize, u32)> {
    analysis.webs().iter().enumerate().filter_map(move |(web_index, web)| {
        let local = analysis.locals()[web.local.index()];
        (!web.is_precolored && local.value_type == value_type).then_some((web_index, local.wasm_index))
    })
}

/// Chaitin's build and coalesce phases. A function whose graph is too large has no classes, and stays unchanged.
fn build_register_classes(analysis: &FunctionAnalysis, body: &[u8]) -> Vec<RegisterClass> {
    let Some(interference) = build_web_graph(analysis, None) else { return Vec::new() };
    // A move is a `local.get` that is directly followed by a write.
    let moves = analysis.accesses().array_windows().filter(|[source, destination]| {
        let offset = source.offset as usize;
        body[offset] == LOCAL_GET_OPCODE
            && destination.is_write
            && find_access_end(body, offset) == destination.offset as usize
    });
    let moves: Vec<_> = moves.map(|[source, destination]| (source.web.index(), destination.web.index())).collect();

    let build_class = |value_type| {
        let web_indices: Vec<usize> = list_recolorable_webs(analysis, value_type).map(|(index, _)| index).collect();
        let locals = analysis.locals().iter().filter(|local| local.value_type == value_type);
        let mut color_locals: Vec<u32> = locals.map(|local| local.wasm_index).collect();
        color_locals.sort_unstable();
        let find_vertex = |web_index: usize| web_indices.binary_search(&web_index).ok();
        let mut graph = Graph::new(web_indices.len());
        for (vertex, &web_index) in web_indices.iter().enumerate() {
            for neighbor in interference.edges((web_index as u32).into()).map(|edge| edge.target()) {
                match find_vertex(neighbor.index()) {
                    Some(neighbor_vertex) => graph.add_edge(vertex, neighbor_vertex),
                    None => {
                        let color = color_locals.partition_point(|&local| local < interference[neighbor].colour);
                        graph.forbid_color(vertex, color as u32);
                    }
                }
            }
        }
        let moves: Vec<_> = moves
            .iter()
            .filter_map(|&(source, destination)| find_vertex(source).zip(find_vertex(destination)))
            .collect();
        let (graph, vertices) = graph.coalesce(&moves);
        RegisterClass { value_type, web_indices, vertices, graph, color_locals }
    };
    ALLOCATED_TYPES.into_iter().map(build_class).filter(|class| !class.web_indices.is_empty()).collect()
}

/// Returns the end offset of the local access at `offset`, which is an opcode followed by a LEB128 index.
fn find_access_end(body: &[u8], offset: usize) -> usize {
    offset + 2 + body[offset + 1..].iter().take_while(|&&byte| byte >= 0x80).count()
}

/// Reallocates the locals of each function in order, until `bits` or the functions are exhausted.
///
/// # Errors
///
/// Fails if `module` is invalid or an object file, or if the added locals exceed an engine limit.
pub fn embed(
    module: &[u8],
    scheme: Scheme,
    bits: impl IntoIterator<Item = bool>,
) -> Result<MarkedModule, ClassicError> {
    let (mut bits, mut bit_count, mut added_bytes) = (bits.into_iter().peekable(), 0, 0);
    let mut analysis = FunctionAnalysis::default();
    Module::parse(module)?;
    let marked = map_core_modules(module, |core_module| {
        let mut sections = EditableModule::parse(core_module)?;
        if debug_info::is_relocatable_object(core_module) {
            return Err(ClassicError::Relocatable);
        }
        sections
            .remove_custom_sections(|name| debug_info::references_code(name) || debug_info::is_signature_section(name));
        for (function, body) in Module::parse(core_module)?.functions.iter().zip(&mut sections.bodies) {
            analysis.analyze(function, body)?;
            let mut colorings = Vec::new();
            for class in if bits.peek().is_some() { build_register_classes(&analysis, body) } else { Vec::new() } {
                let coloring = scheme.embed_bits(&class.graph, &mut bits);
                bit_count += coloring.encoded_bits.len();
                if !coloring.encoded_bits.is_empty() {
                    colorings.push((class, coloring.colors));
                }
            }
            if !colorings.is_empty() {
                *body = rewrite_body(function, body, &analysis, &colorings)?.into();
                added_bytes += body.len() as isize - function.body.len() as isize;
            }
        }
        Ok(sections.encode())
    })?;
    let validation = Validator::new_with_features(FEATURES).validate_all(&marked);
    validation.map_err(|error| ClassicError::EngineLimit(error.message().into()))?;
    Ok(MarkedModule { module: marked, bit_count, added_bytes })
}

/// Assigns each web to the local of its color. New locals are declared after the existing ones.
fn rewrite_body(
    function: &Function,
    body: &[u8],
    analysis: &FunctionAnalysis,
    colorings: &[(RegisterClass, Vec<u32>)],
) -> wasmparser::Result<Vec<u8>> {
    let declarations = LocalDeclarations::parse(function, body)?;
    let (mut group_count, mut next_local) = (declarations.groups.len(), declarations.indices.end);
    let (mut new_groups, mut web_locals) = (Vec::new(), BTreeMap::new());
    for (class, colors) in colorings {
        let existing_count = class.color_locals.len() as u32;
        for (&web_index, &vertex) in class.web_indices.iter().zip(&class.vertices) {
            let existing_local = class.color_locals.get(colors[vertex] as usize).copied();
            web_locals
                .insert(web_index, existing_local.unwrap_or_else(|| next_local + colors[vertex] - existing_count));
        }
        let added_count = colors.iter().max().map_or(0, |max_color| max_color + 1).saturating_sub(existing_count);
        if added_count > 0 {
            added_count.encode(&mut new_groups);
            let value_type = RoundtripReencoder.val_type(class.value_type).expect("numeric types always convert");
            value_type.encode(&mut new_groups);
            (group_count, next_local) = (group_count + 1, next_local + added_count);
        }
    }

    let mut copied_end = declarations.byte_range.end;
    let mut output = Vec::with_capacity(body.len());
    group_count.encode(&mut output);
    output.extend(&body[declarations.byte_range]);
    output.extend(new_groups);
    for access in analysis.accesses() {
        if let Some(local_index) = web_locals.get(&access.web.index()) {
            output.extend(&body[copied_end..=access.offset as usize]);
            local_index.encode(&mut output);
            copied_end = find_access_end(body, access.offset as usize);
        }
    }
    output.extend(&body[copied_end..]);
    Ok(output)
}

/// Calls `visit` with each interference graph of `original`, and the colors of the same webs in `suspect`. Webs are
/// paired by their index in the function. A function whose index changed is located by function matching.
fn for_each_graph(suspect: &[u8], original: &[u8], mut visit: impl FnMut(&Graph, &[u32])) -> Result<(), ClassicError> {
    let pairs = align::compare_modules(original, suspect)?.functions.into_iter();
    let matched_indices: BTreeMap<_, _> = pairs.map(|pair| (pair.original.position, pair.suspect.position)).collect();
    let (suspect, original) = (Module::parse(suspect)?, Module::parse(original)?);
    let (mut original_analysis, mut suspect_analysis) = (FunctionAnalysis::default(), FunctionAnalysis::default());
    let count_webs_and_accesses = |analysis: &FunctionAnalysis| (analysis.webs().len(), analysis.accesses().len());
    for (index, function) in original.functions.iter().enumerate() {
        original_analysis.analyze(function, original.body(function))?;
        // The same index is tried first, because matching cannot distinguish functions that differ only in their locals.
        for &candidate_index in [&index].into_iter().chain(matched_indices.get(&index)) {
            match suspect.functions.get(candidate_index) {
                Some(candidate) => suspect_analysis.analyze(candidate, suspect.body(candidate))?,
                None => suspect_analysis = FunctionAnalysis::default(),
            }
            if count_webs_and_accesses(&suspect_analysis) == count_webs_and_accesses(&original_analysis) {
                break;
            }
        }
        for class in build_register_classes(&original_analysis, original.body(function)) {
            // Vertices are numbered in the order of their first webs, and take their colors from those webs.
            let mut colors = Vec::new();
            let suspect_webs = list_recolorable_webs(&suspect_analysis, class.value_type);
            for (&vertex, (_, local_index)) in class.vertices.iter().zip(suspect_webs) {
                if vertex == colors.len() {
                    colors.push(local_index);
                }
            }
            visit(&class.graph, &colors);
        }
    }
    Ok(())
}

/// Decodes from `suspect` every bit that `original` has capacity for. `None` is an erasure.
pub(super) fn extract(suspect: &[u8], original: &[u8], scheme: Scheme) -> Result<Vec<Option<bool>>, ClassicError> {
    let mut bits = Vec::new();
    for_each_graph(suspect, original, |graph, colors| bits.extend(scheme.extract_bits(graph, colors)))?;
    Ok(bits)
}

/// Compares the bits in `suspect` with those that `embed(original, scheme, seeded_bits(seed))` embeds.
///
/// # Errors
///
/// Fails if `suspect` or `original` is not a valid module.
pub fn score(suspect: &[u8], original: &[u8], scheme: Scheme, seed: u64) -> Result<Score, ClassicError> {
    let (mut correct_count, mut error_count, mut erasure_count) = (0, 0, 0);
    let mut bits = seeded_bits(seed);
    for_each_graph(suspect, original, |graph, colors| {
        for (triple, expected) in scheme.embed_bits(graph, &mut bits).encoded_bits {
            match triple.decode_bit(colors) {
                None => erasure_count += 1,
                Some(actual) if actual == expected => correct_count += 1,
                Some(_) => error_count += 1,
            }
        }
    })?;
    Ok(Score::new(correct_count, error_count, erasure_count))
}
