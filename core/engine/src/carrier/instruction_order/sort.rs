//! Insertion sort under a comparison that need not be transitive.

/// The maximum number of swaps with which one item is inserted, which keeps the sort linear.
const MAX_INSERTION_DISTANCE: usize = 16;

/// Reorders `items` so that adjacent items are in their target order, as far as possible. `try_swap` receives two
/// adjacent items, and returns whether they are out of order and may be swapped.
///
/// The pairwise target orders form a tournament. Every tournament has a Hamiltonian path, which insertion sort finds if
/// no swap is rejected or exceeds the distance limit.
pub fn sort_by_adjacent_swaps<T>(items: &mut [T], mut try_swap: impl FnMut(&mut T, &mut T) -> bool) {
    for inserted_index in 1..items.len() {
        for index in (1..=inserted_index).rev().take(MAX_INSERTION_DISTANCE) {
            let (prefix, suffix) = items.split_at_mut(index);
            if !try_swap(&mut prefix[index - 1], &mut suffix[0]) {
                break;
            }
            items.swap(index - 1, index);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::sort_by_adjacent_swaps;

    #[test]
    fn every_tournament_on_five_items_is_sorted_into_a_hamiltonian_path() {
        for edge_directions in 0..1_u32 << 10 {
            let should_precede = |first: u32, second: u32| {
                let (low, high) = (first.min(second), first.max(second));
                (edge_directions >> (high * (high - 1) / 2 + low) & 1 == 1) == (first < second)
            };
            let mut items = [0, 1, 2, 3, 4];
            sort_by_adjacent_swaps(&mut items, |first, second| !should_precede(*first, *second));
            assert!(items.array_windows().all(|&[first, second]| should_precede(first, second)), "{edge_directions:b}");
        }
    }
}
