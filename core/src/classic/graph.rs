//! An interference graph, with the coalesce, simplify and select phases of Chaitin's register allocator.

use std::collections::BTreeSet;

use petgraph::unionfind::UnionFind;

/// An undirected graph whose vertices are numbered from 0.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Graph {
    neighbors: Vec<BTreeSet<usize>>,
    /// For each vertex, the colors of its precolored neighbors. Those encode no bit, so they are not vertices.
    forbidden_colors: Vec<BTreeSet<u32>>,
}

impl Graph {
    pub fn new(vertex_count: usize) -> Self {
        Self { neighbors: vec![BTreeSet::new(); vertex_count], forbidden_colors: vec![BTreeSet::new(); vertex_count] }
    }

    pub fn vertex_count(&self) -> usize {
        self.neighbors.len()
    }

    /// `u` and `v` must be distinct.
    pub fn add_edge(&mut self, u: usize, v: usize) {
        self.neighbors[u].insert(v);
        self.neighbors[v].insert(u);
    }

    pub fn has_edge(&self, u: usize, v: usize) -> bool {
        self.neighbors[u].contains(&v)
    }

    pub fn forbid_color(&mut self, vertex: usize, color: u32) {
        self.forbidden_colors[vertex].insert(color);
    }

    /// Aggressively coalesces the source and destination of each of `moves`, unless they interfere. Returns the
    /// coalesced graph and the new index of each original vertex.
    pub fn coalesce(&self, moves: &[(usize, usize)]) -> (Self, Vec<usize>) {
        let mut sets = UnionFind::new(self.vertex_count());
        let mut members: Vec<Vec<usize>> = (0..self.vertex_count()).map(|vertex| vec![vertex]).collect();
        for &(source, destination) in moves {
            let mut roots = [sets.find_mut(source), sets.find_mut(destination)];
            roots.sort_by_key(|&root| members[root].len());
            let [smaller, larger] = roots;
            let mut neighbors = members[smaller].iter().flat_map(|&member| &self.neighbors[member]);
            if smaller != larger && neighbors.all(|&neighbor| sets.find_mut(neighbor) != larger) {
                let mut union = std::mem::take(&mut members[larger]);
                union.append(&mut members[smaller]);
                sets.union(smaller, larger);
                members[sets.find_mut(smaller)] = union;
            }
        }
        members.retain(|set| !set.is_empty());
        members.sort_by_cached_key(|set| set.iter().min().copied());
        let mut new_indices = vec![0; self.vertex_count()];
        for (new_index, set) in members.iter().enumerate() {
            set.iter().for_each(|&member| new_indices[member] = new_index);
        }
        let mut coalesced = Self::new(members.len());
        for (old_index, &new_index) in new_indices.iter().enumerate() {
            coalesced.neighbors[new_index].extend(self.neighbors[old_index].iter().map(|&other| new_indices[other]));
            coalesced.forbidden_colors[new_index].extend(&self.forbidden_colors[old_index]);
        }
        (coalesced, new_indices)
    }

    /// Greedy coloring in smallest-last order. It never spills, because the number of locals is unbounded.
    pub fn compute_coloring(&self) -> Vec<u32> {
        let get_degree = |vertex: usize| self.neighbors[vertex].len() + self.forbidden_colors[vertex].len();
        let mut degrees: Vec<usize> = (0..self.vertex_count()).map(get_degree).collect();
        let mut worklist: BTreeSet<(usize, usize)> = degrees.iter().copied().zip(0..).collect();
        let mut select_stack = Vec::new();
        while let Some((_, vertex)) = worklist.pop_first() {
            select_stack.push(vertex);
            for &neighbor in &self.neighbors[vertex] {
                if worklist.remove(&(degrees[neighbor], neighbor)) {
                    degrees[neighbor] -= 1;
                    worklist.insert((degrees[neighbor], neighbor));
                }
            }
        }
        // Until a vertex is colored, it has a color that conflicts with no other.
        let mut colors = vec![u32::MAX; self.vertex_count()];
        for vertex in select_stack.into_iter().rev() {
            colors[vertex] = self.find_free_color(vertex, &colors, 0);
        }
        colors
    }

    /// Returns the smallest color of at least `min_color` that no neighbor of `vertex` has.
    pub fn find_free_color(&self, vertex: usize, colors: &[u32], min_color: u32) -> u32 {
        let neighbor_colors: BTreeSet<u32> = self.neighbors[vertex].iter().map(|&neighbor| colors[neighbor]).collect();
        let mut color = min_color;
        while neighbor_colors.contains(&color) || self.forbidden_colors[vertex].contains(&color) {
            color += 1;
        }
        color
    }
}
