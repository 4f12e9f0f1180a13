//! A text being typed, with a tree map of its letters and the size of its Huffman code.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use crate::canvas::Canvas;
use crate::colour::{AMBER, FULL, NIGHT, PAPER, SUNSET, ramp};
use crate::font;
use crate::maths::{Point, point};

const TEXT: &str = "A compiler makes thousands of small choices that change nothing. Which local holds a value, \
    which operand comes first, which of two lines runs before the other. Make those choices with a key, and the \
    program is just as quick, just as big, and signed all the way through.";
const LINES_SHOWN: usize = 3;

struct Tile {
    corner: Point,
    size: Point,
}

/// The letters of `text` with their counts, commonest first.
fn count_letters(text: &str) -> Vec<(char, i32)> {
    let mut counts = BTreeMap::new();
    for letter in text.chars().filter(char::is_ascii_alphabetic) {
        *counts.entry(letter.to_ascii_uppercase()).or_insert(0) += 1;
    }
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_unstable_by_key(|&(letter, count)| (Reverse(count), letter));
    counts
}

fn huffman_bits(counts: &[(char, i32)]) -> i32 {
    let mut weights: BinaryHeap<_> = counts.iter().map(|&(_, count)| Reverse(count)).collect();
    let mut bits = 0;
    while let (Some(Reverse(first)), Some(Reverse(second))) = (weights.pop(), weights.pop()) {
        bits += first + second;
        weights.push(Reverse(first + second));
    }
    bits
}

/// Cuts `area` into a tile for each count, by halving the weight across the longer side.
fn cut(area: Tile, counts: &[(char, i32)], tiles: &mut Vec<Tile>) {
    if counts.len() < 2 {
        return tiles.push(area);
    }
    let weight = |counts: &[(char, i32)]| counts.iter().map(|&(_, count)| count).sum::<i32>();
    let split =
        (1..counts.len()).min_by_key(|&split| (2 * weight(&counts[..split]) - weight(counts)).abs()).unwrap_or(1);
    let share = area.size.scaled(weight(&counts[..split]).into(), weight(counts).into());
    let (size, step) = if area.size.x > area.size.y {
        (point(share.x, area.size.y), point(share.x, 0))
    } else {
        (point(area.size.x, share.y), point(0, share.y))
    };
    cut(Tile { corner: area.corner, size }, &counts[..split], tiles);
    cut(Tile { corner: area.corner + step, size: area.size - step }, &counts[split..], tiles);
}

fn wrap(text: &str, fits: impl Fn(&str) -> bool) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if fits(&format!("{line} {word}")) => line.extend([" ", word]),
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}

pub fn draw(canvas: &mut Canvas, frame: i32) -> String {
    let typed = &TEXT[..=(frame as usize / 2 + 118) % TEXT.len()];
    let (extent, margin, size) = (canvas.extent(), canvas.units(8), canvas.units(7));
    let lines = wrap(typed, |line| font::width(line, size) < extent.x - 3 * margin);
    let mut cursor = point(margin, margin);
    for (line, row) in lines[lines.len().saturating_sub(LINES_SHOWN)..].iter().zip(0..) {
        let corner = point(margin, margin + row * size * 7 / 4);
        font::draw(canvas, line, corner, size, PAPER);
        cursor = corner + point(font::width(line, size) + size / 3, 0);
    }
    canvas.rectangle(cursor, point(size / 2, size), AMBER, FULL);

    let counts = count_letters(typed);
    let corner = point(margin, canvas.units(48));
    let mut tiles = Vec::new();
    cut(Tile { corner, size: extent - corner - point(margin, font::caption_height(canvas)) }, &counts, &mut tiles);
    let gap = point(canvas.units(1), canvas.units(1));
    for (tile, &(letter, count)) in tiles.iter().zip(&counts) {
        let colour = ramp(&SUNSET[1..5], count, counts[0].1);
        canvas.rectangle(tile.corner + gap, tile.size - gap - gap, colour, FULL);
        let (label, size) = (letter.to_string(), tile.size.x.min(tile.size.y) * 2 / 5);
        let inset = (tile.size - point(font::width(&label, size), size)).scaled(1, 2);
        font::draw(canvas, &label, tile.corner + inset, size, if colour.is_light() { NIGHT } else { PAPER });
    }
    let letters: i32 = counts.iter().map(|&(_, count)| count).sum();
    format!("{letters} letters, {:.2} bits each", f64::from(huffman_bits(&counts)) / f64::from(letters))
}
