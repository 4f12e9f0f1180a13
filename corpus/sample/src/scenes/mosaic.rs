//! The Delaunay triangles of drifting points, with their minimum spanning tree.

use std::collections::BTreeSet;

use crate::canvas::Canvas;
use crate::colour::{FULL, PAPER, SUNSET, ramp};
use crate::maths::{Point, Random, TURN, point};

const GRID: i32 = 9;
/// The points lie in a square of this side, whatever the canvas, which keeps the circle test within 64 bits.
const FIELD: i32 = 4096;
/// The first points are the corners of a triangle round all the others.
const FRAME: [Point; 3] = [point(-2 * FIELD, -FIELD), point(4 * FIELD, -FIELD), point(FIELD / 2, 4 * FIELD)];

fn is_in_circle(corners: [Point; 3], candidate: Point) -> bool {
    let [a, b, c] = corners.map(|corner| corner - candidate);
    a.dot(a) * b.cross(c) + b.dot(b) * c.cross(a) + c.dot(c) * a.cross(b) > 0
}

fn sides([a, b, c]: [usize; 3]) -> [(usize, usize); 3] {
    [(a, b), (b, c), (c, a)]
}

/// Bowyer and Watson's method: each point replaces the triangles whose circles hold it.
fn triangulate(points: &[Point]) -> Vec<[usize; 3]> {
    let mut triangles = vec![[0, 1, 2]];
    for (index, &added) in points.iter().enumerate().skip(FRAME.len()) {
        let mut rim = BTreeSet::new();
        triangles.retain(|&triangle| {
            let is_replaced = is_in_circle(triangle.map(|corner| points[corner]), added);
            for (from, to) in sides(triangle) {
                if is_replaced && !rim.remove(&(to, from)) {
                    rim.insert((from, to));
                }
            }
            !is_replaced
        });
        triangles.extend(rim.into_iter().map(|(from, to)| [from, to, index]));
    }
    triangles.retain(|triangle| triangle.iter().all(|&corner| corner >= FRAME.len()));
    triangles
}

/// The shortest sides that join all the points.
fn spanning_tree(points: &[Point], triangles: &[[usize; 3]]) -> Vec<(usize, usize)> {
    let mut edges: Vec<_> = triangles.iter().copied().flat_map(sides).filter(|(from, to)| from < to).collect();
    edges.sort_by_cached_key(|&(from, to)| (points[to] - points[from]).length());
    let mut groups: Vec<_> = (0..points.len()).collect();
    edges.retain(|&(from, to)| {
        let (kept, joined) = (groups[from], groups[to]);
        groups.iter_mut().filter(|group| **group == joined).for_each(|group| *group = kept);
        kept != joined
    });
    edges
}

pub fn draw(canvas: &mut Canvas, frame: i32) -> String {
    let mut random = Random(11);
    let pitch = FIELD / (GRID - 2);
    let mut points = FRAME.to_vec();
    points.extend((0..(GRID + 1) * (GRID + 1)).map(|index| {
        let home = point(index % (GRID + 1) - 1, index / (GRID + 1) - 1).scaled(pitch.into(), 1);
        let angle = random.below(TURN) + frame * (random.below(33) - 16);
        home + Point::polar(pitch / 5 + random.below(pitch / 4), angle)
    }));
    let triangles = triangulate(&points);
    let extent = canvas.extent();
    let place = |index: usize| point(points[index].x * extent.x / FIELD, points[index].y * extent.y / FIELD);

    canvas.paint(|x, y| ramp(&SUNSET[..5], x * 16 * FIELD / extent.x + y * 16 * FIELD / extent.y, 2 * FIELD));
    for triangle in &triangles {
        let [a, b, c] = triangle.map(|corner| points[corner]);
        let middle = (a + b + c).scaled(1, 3);
        let facet = (triangle.iter().map(|corner| corner * corner).sum::<usize>() % 7) as i32;
        canvas.polygon(
            &triangle.map(place),
            ramp(&SUNSET[..5], middle.x + middle.y, 2 * FIELD).shade(220 + facet * 10),
            FULL,
        );
    }
    let tree = spanning_tree(&points, &triangles);
    for &(from, to) in &tree {
        canvas.line(place(from), place(to), canvas.units(1) / 2, PAPER, 170);
    }
    for index in FRAME.len()..points.len() {
        canvas.disc(place(index), canvas.units(2), PAPER, FULL);
    }
    let length: i32 = tree.iter().map(|&(from, to)| (points[to] - points[from]).length()).sum();
    format!("{} triangles, tree of length {}", triangles.len(), length / 16)
}
