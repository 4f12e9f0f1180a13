//! The coloring carrier, a variant of the register allocation watermark of Qu and Potkonjak.
//!
//! With webs ordered by first read, the *predecessor* of a web is the previous web of its class in the same local. Each
//! pair of a web and its predecessor is a site, which encodes 1 by existing. A target bit of 0 is thus a constraint
//! edge between the two webs, and a web without a predecessor is an erasure.
//!
//! Merge webs and single-definition webs are separate classes, because `wasm-opt -O3` reassigns only the latter.

use super::candidate::CandidateList;
use super::coloring::{Coloring, Conflicts};
use super::plan::{FunctionCarrier, RewritePlan};
use super::target::TargetPattern;
use crate::analysis::{FunctionAnalysis, LocalId, Web, WebId};
use crate::format::{Site, rules};

/// The maximum total access count of the webs that are evicted to recolor one merge web.
const MAX_EVICTED_ACCESSES: u32 = 12;
/// The cost of an erasure relative to an agreeing site, in rewritten accesses.
const ERASURE_COST: u32 = 10;

pub(super) struct ColoringCarrier;

/// Builds the site of `web`, whose hash is `web_hash`, for a predecessor with `predecessor_hash` or for none.
#[inline]
pub fn build_site(web: &Web, web_hash: u32, predecessor_hash: Option<u32>) -> Site {
    rules::build_coloring_site(web.is_merge, web.access_count, web_hash, predecessor_hash)
}

/// Whether `web` takes part in the predecessor relation.
#[inline]
pub(crate) fn is_eligible(web: &Web) -> bool {
    rules::is_coloring_candidate(web.is_merge, web.access_count)
}

/// Whether `web` is a nullable reference with at most one alternative local of its type, as is typical in Wasm GC.
#[inline]
fn has_few_colors(analysis: &FunctionAnalysis, web: &Web) -> bool {
    let (locals, web_local) = (analysis.locals(), &analysis.locals()[web.local.index()]);
    web_local.is_nullable()
        && locals.len() <= 64
        && locals.iter().filter(|local| local.value_type == web_local.value_type).count() < 3
}

/// The most recently visited web of one class in one local.
#[derive(Clone, Copy)]
struct LastWeb {
    web: WebId,
    /// The number of webs that were visited before it.
    visit_index: u32,
}

/// The predecessor that the current web of [`for_each_eligible_web`] would have in each local.
pub struct PredecessorTable<'a> {
    /// Indexed by local, and then by class.
    last_webs: &'a [[Option<LastWeb>; 2]],
    class_index: usize,
    visit_index: u32,
}

impl PredecessorTable<'_> {
    /// Returns the predecessor that the current web would have in `local`.
    #[inline]
    pub fn get_predecessor(&self, local: LocalId) -> Option<WebId> {
        self.get_last_web(local).map(|last| last.web)
    }

    #[inline]
    fn get_last_web(&self, local: LocalId) -> Option<LastWeb> {
        self.last_webs.get(local.index())?[self.class_index]
    }
}

/// Visits the eligible webs that `should_visit` accepts, in order of first read. `visit` returns the local in which the
/// web becomes the predecessor of later webs. That ID may exceed those of the function's locals.
#[inline]
pub fn for_each_eligible_web(
    analysis: &FunctionAnalysis,
    should_visit: impl Fn(&Web) -> bool,
    mut visit: impl FnMut(WebId, &Web, &PredecessorTable<'_>) -> LocalId,
) {
    let mut last_webs = vec![[None; 2]; analysis.locals().len()];
    let webs = analysis.webs_by_first_read().iter().map(|&id| (id, &analysis.webs()[id.index()]));
    for (visit_index, (id, web)) in (0..).zip(webs.filter(|(_, web)| is_eligible(web) && should_visit(web))) {
        let class_index = usize::from(web.is_merge);
        let local = visit(id, web, &PredecessorTable { last_webs: &last_webs, class_index, visit_index });
        if last_webs.len() <= local.index() {
            last_webs.resize(local.index() + 1, [None; 2]);
        }
        last_webs[local.index()][class_index] = Some(LastWeb { web: id, visit_index });
    }
}

impl FunctionCarrier for ColoringCarrier {
    fn find_sites(&self, analysis: &FunctionAnalysis, sites: &mut Vec<Site>) {
        let add_site = |id: WebId, web: &Web, predecessors: &PredecessorTable<'_>| {
            if !web.is_precolored {
                let predecessor_hash = predecessors
                    .get_predecessor(web.local)
                    .map(|predecessor| analysis.webs()[predecessor.index()].context_hash());
                let site = Site {
                    is_constrained: has_few_colors(analysis, web),
                    ..build_site(web, web.context_hash(), predecessor_hash)
                };
                sites.push(CandidateList::Webs.tag_site(id.index(), site));
            }
            web.local
        };
        for_each_eligible_web(analysis, |_| true, add_site);
    }

    fn plan_edits(&self, plan: &mut RewritePlan<'_>, target: &dyn TargetPattern) {
        let mut active_webs: Vec<usize> = plan.list_active_candidates(CandidateList::Webs).collect();
        active_webs.sort_unstable();
        let (analysis, coloring) = (plan.analysis, &mut plan.coloring);
        let mut assign_color = |id: WebId, web: &Web, predecessors: &PredecessorTable<'_>| {
            let get_target_bit = |predecessor: WebId| {
                target(&build_site(web, web.context_hash(), Some(analysis.webs()[predecessor.index()].context_hash())))
            };
            let evaluate_color = |local| match predecessors.get_last_web(local) {
                None => SiteOutcome::Erasure,
                Some(last) if get_target_bit(last.web) == Some(true) => {
                    SiteOutcome::Agreement { distance: predecessors.visit_index - last.visit_index }
                }
                Some(last) => SiteOutcome::Disagreement { predecessor: last.web },
            };
            if active_webs.binary_search(&id.index()).is_ok()
                && target(&build_site(web, web.context_hash(), None)).is_some()
            {
                recolor_greedily(analysis, coloring, id, evaluate_color);
            }
            coloring.lock_color(id);
            coloring.get_color(id)
        };
        // Merge webs are colored first, because their sites survive optimization.
        for is_merge in [true, false] {
            if active_webs.iter().any(|&index| analysis.webs()[index].is_merge == is_merge) {
                for_each_eligible_web(analysis, |web| web.is_merge == is_merge, &mut assign_color);
            }
        }
    }
}

/// How the site of a web would compare with its target bit if the web were assigned to a given local.
#[derive(Clone, Copy)]
enum SiteOutcome {
    /// The predecessor, which was visited `distance` webs earlier, has a target bit of 1.
    Agreement {
        distance: u32,
    },
    /// The web would have no predecessor.
    Erasure,
    Disagreement {
        predecessor: WebId,
    },
}

/// A candidate recoloring of one web.
struct ColorOption {
    cost: u32,
    local: LocalId,
    evicted_webs: Vec<WebId>,
}

/// Recolors `web` to the cheapest local with a better outcome, and records the constraint edges that it then satisfies.
fn recolor_greedily(
    analysis: &FunctionAnalysis,
    coloring: &mut Coloring<'_>,
    web: WebId,
    evaluate_color: impl Fn(LocalId) -> SiteOutcome,
) {
    let current_outcome = evaluate_color(coloring.get_color(web));
    if matches!(current_outcome, SiteOutcome::Agreement { .. }) {
        return;
    }
    let max_evicted_accesses = if analysis.webs()[web.index()].is_merge { MAX_EVICTED_ACCESSES } else { 0 };
    let (mut options, mut forbidden_predecessors) = (Vec::new(), Vec::new());
    for local in coloring.list_candidate_colors(web).into_iter().chain([coloring.get_color(web)]) {
        // The closer the predecessor, the less likely an optimizer is to put another web between the two.
        let penalty = match (evaluate_color(local), current_outcome) {
            (SiteOutcome::Agreement { distance }, _) => distance.ilog2().min(4),
            (SiteOutcome::Erasure, SiteOutcome::Disagreement { .. }) => ERASURE_COST,
            (SiteOutcome::Erasure, _) => continue,
            (SiteOutcome::Disagreement { predecessor }, _) => {
                forbidden_predecessors.push(predecessor);
                continue;
            }
        };
        if let Some(Conflicts { webs, access_count }) = coloring.find_conflicts(web, local, max_evicted_accesses) {
            options.push(ColorOption { cost: access_count + penalty, local, evicted_webs: webs });
        }
    }
    options.sort_by_key(|option| option.cost);
    if options.iter().any(|option| coloring.try_recolor_with_eviction(web, option.local, &option.evicted_webs)) {
        forbidden_predecessors.into_iter().for_each(|predecessor| coloring.record_satisfied_edge(predecessor, web));
    }
}
