//! A flight over islands, drawn column by column from a height map.

use std::collections::VecDeque;
use std::sync::LazyLock;

use crate::canvas::Canvas;
use crate::colour::{Colour, FULL, PAPER, palette, ramp};
use crate::maths::{Point, noise, point, sine};

/// The map repeats after this many cells.
const SIDE: i32 = 256;
/// Positions are in fractions of a cell.
const CELL: i32 = 256;
const SEA_LEVEL: i32 = 1850;
const ALTITUDE: i32 = 3700;
const FAR: i32 = 300 * CELL;
const HAZE: Colour = Colour::hex(0xffd2a8);
const SKY: [Colour; 4] = palette([0x27307e, 0x7b62b8, 0xf09a94, 0xffd2a8]);
const SEA: [Colour; 4] = palette([0xbdf0e0, 0x2fb5c4, 0x1c78b5, 0x1a4c96]);
const LAND: [Colour; 7] = palette([0xe8d8a0, 0x6fb05a, 0x35804e, 0x2c6148, 0x7c7068, 0xb9b2b4, 0xffffff]);

static MAP: LazyLock<Vec<Ground>> = LazyLock::new(survey);

#[derive(Clone, Copy)]
struct Ground {
    height: i32,
    colour: Colour,
}

fn index(cell: Point) -> usize {
    (cell.y.rem_euclid(SIDE) * SIDE + cell.x.rem_euclid(SIDE)) as usize
}

fn cells() -> impl Iterator<Item = Point> {
    (0..SIDE * SIDE).map(|index| point(index % SIDE, index / SIDE))
}

/// Each cell's distance from land, by a breadth-first search.
fn distances_from_land(heights: &[i32]) -> Vec<Option<i32>> {
    let mut distances: Vec<_> = heights.iter().map(|&height| (height > SEA_LEVEL).then_some(0)).collect();
    let mut queue: VecDeque<_> =
        cells().filter(|&cell| distances[index(cell)].is_some()).map(|cell| (cell, 0)).collect();
    while let Some((cell, distance)) = queue.pop_front() {
        for next in [point(1, 0), point(-1, 0), point(0, 1), point(0, -1)].map(|step| cell + step) {
            if distances[index(next)].is_none() {
                distances[index(next)] = Some(distance + 1);
                queue.push_back((next, distance + 1));
            }
        }
    }
    distances
}

fn survey() -> Vec<Ground> {
    let height_at = |cell| [64, 32, 16, 8, 4].into_iter().map(|size| noise(cell, size, SIDE) * size).sum::<i32>() / 124;
    let heights: Vec<_> = cells().map(height_at).collect();
    let ground = |(cell, distance): (Point, Option<i32>)| {
        let height = heights[index(cell)];
        let slope = heights[index(cell + point(1, 0))] - heights[index(cell - point(1, 0))];
        let colour = match distance {
            Some(0) => ramp(&LAND, height - SEA_LEVEL, 1250).shade((240 - slope * 3 / 4).clamp(120, 300)),
            _ => ramp(&SEA, distance.unwrap_or(SIDE) * 40 + SEA_LEVEL - height, 900),
        };
        Ground { height: height.max(SEA_LEVEL), colour }
    };
    cells().zip(distances_from_land(&heights)).map(ground).collect()
}

/// The ground between the four cells round `at`.
fn ground_at(map: &[Ground], at: Point) -> Ground {
    let cell = point(at.x.div_euclid(CELL), at.y.div_euclid(CELL));
    let between = |from: Ground, to: Ground, position: i32| Ground {
        height: from.height + (to.height - from.height) * position.rem_euclid(CELL) / CELL,
        colour: from.colour.mix(to.colour, position.rem_euclid(CELL)),
    };
    let row = |down| between(map[index(cell + point(0, down))], map[index(cell + point(1, down))], at.x);
    between(row(0), row(1), at.y)
}

pub fn draw(canvas: &mut Canvas, frame: i32) -> String {
    let (width, height) = (canvas.width, canvas.height);
    let (horizon, focus) = (height * 3 / 10, width.min(height));
    let eye = point(90 * CELL + sine(frame * 5) * 4, frame * CELL * 2 / 3);
    canvas.paint(|_, y| ramp(&SKY, y, horizon + focus / 12));
    let sun = point(canvas.extent().x * 3 / 4, canvas.extent().y / 4);
    for (radius, opacity) in [(34, 20), (24, 40), (15, FULL)] {
        canvas.disc(sun, canvas.units(radius), PAPER, opacity);
    }
    let map = &*MAP;
    for x in 0..width {
        let (mut drawn_from, mut distance) = (height, 20 * CELL);
        while distance < FAR {
            let ground = ground_at(map, eye + point((x - width / 2) * distance / focus, distance));
            let top = (horizon * FULL + (ALTITUDE - ground.height) * focus * 128 / (distance / 8)).max(0);
            let haze = distance / CELL * distance / (FAR / CELL) * FULL / FAR;
            for y in top / FULL..drawn_from {
                canvas.blend(x, y, ground.colour.mix(HAZE, haze), FULL);
            }
            drawn_from = drawn_from.min(top / FULL);
            distance += CELL / 8 + distance / 128;
        }
    }
    let clearance = ALTITUDE - ground_at(map, eye).height;
    format!("{clearance:>4} m up, {:.1} km flown", f64::from(eye.y) / f64::from(CELL * 40))
}
