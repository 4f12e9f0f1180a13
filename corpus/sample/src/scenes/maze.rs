//! A maze that Kruskal's algorithm builds and A* solves.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use crate::canvas::Canvas;
use crate::colour::{AMBER, Colour, FULL, LAGOON, PAPER, ramp};
use crate::font;
use crate::maths::{Point, Random, point};

const FRAMES_PER_MAZE: i32 = 240;
const SEARCH_FRAMES: i32 = 170;
const UNSEEN: Colour = Colour::hex(0x262d57);

struct Maze {
    size: Point,
    /// The cells that can be reached in one step from each cell, row by row.
    exits: Vec<Vec<Point>>,
}

/// How the search came to a cell.
struct Visit {
    from: Point,
    distance: i32,
}

impl Maze {
    fn index(&self, cell: Point) -> usize {
        (cell.y * self.size.x + cell.x) as usize
    }

    fn cells(&self) -> impl Iterator<Item = Point> + use<> {
        let size = self.size;
        (0..size.x * size.y).map(move |index| point(index % size.x, index / size.x))
    }

    fn build(size: Point, random: &mut Random) -> Self {
        let mut maze = Self { size, exits: vec![Vec::new(); (size.x * size.y) as usize] };
        let mut walls: Vec<_> = maze
            .cells()
            .flat_map(|cell| [(cell, cell + point(1, 0)), (cell, cell + point(0, 1))])
            .filter(|(_, beyond)| beyond.x < size.x && beyond.y < size.y)
            .collect();
        random.shuffle(&mut walls);
        let mut leaders: Vec<_> = (0..maze.exits.len()).collect();
        for (cell, beyond) in walls {
            let sides = [maze.index(cell), maze.index(beyond)];
            let [first, second] = sides.map(|mut member| {
                while leaders[member] != member {
                    leaders[member] = leaders[leaders[member]];
                    member = leaders[member];
                }
                member
            });
            if first != second {
                leaders[first] = second;
                maze.exits[sides[0]].push(beyond);
                maze.exits[sides[1]].push(cell);
            }
        }
        maze
    }

    /// The cells in the order in which the search takes them up, ending with `goal`.
    fn search(&self, start: Point, goal: Point) -> (Vec<Point>, BTreeMap<Point, Visit>) {
        let mut visits = BTreeMap::from([(start, Visit { from: start, distance: 0 })]);
        let mut frontier = BinaryHeap::from([(Reverse(0), start)]);
        let mut order = Vec::new();
        while let Some((_, cell)) = frontier.pop() {
            order.push(cell);
            if cell == goal {
                break;
            }
            let distance = visits[&cell].distance + 1;
            for &next in &self.exits[self.index(cell)] {
                visits.entry(next).or_insert_with(|| {
                    frontier.push((Reverse(distance + (goal.x - next.x).abs() + (goal.y - next.y).abs()), next));
                    Visit { from: cell, distance }
                });
            }
        }
        (order, visits)
    }
}

pub fn draw(canvas: &mut Canvas, frame: i32) -> String {
    // Start part of the way in, so that a still of frame 0 has something to show.
    let frame = frame + SEARCH_FRAMES * 3 / 4;
    let pitch = canvas.units(12);
    let room = canvas.extent() - point(0, font::caption_height(canvas));
    let size = point((room.x / pitch - 1).min(64), (room.y / pitch - 1).min(64));
    let origin = (room - (size - point(1, 1)).scaled(pitch.into(), 1)).scaled(1, 2);
    let centre = |cell: Point| origin + cell.scaled(pitch.into(), 1);

    let maze = Maze::build(size, &mut Random((frame / FRAMES_PER_MAZE) as u32 + 5));
    let (start, goal) = (point(0, 0), size - point(1, 1));
    let (order, visits) = maze.search(start, goal);
    let seen =
        &order[..=(order.len() - 1) * (frame % FRAMES_PER_MAZE).min(SEARCH_FRAMES) as usize / SEARCH_FRAMES as usize];

    for cell in maze.cells() {
        for &next in maze.exits[maze.index(cell)].iter().filter(|&&next| next > cell) {
            canvas.line(centre(cell), centre(next), pitch * 3 / 10, UNSEEN, FULL);
        }
    }
    for cell in seen {
        let Visit { from, distance } = visits[cell];
        let colour = ramp(&LAGOON[1..4], distance, visits[&goal].distance);
        canvas.line(centre(from), centre(*cell), pitch * 3 / 10, colour, FULL);
    }
    let head = seen[seen.len() - 1];
    let mut cell = head;
    while cell != start {
        canvas.line(centre(cell), centre(visits[&cell].from), pitch / 6, AMBER, FULL);
        cell = visits[&cell].from;
    }
    for (cell, colour) in [(start, PAPER), (goal, PAPER), (head, AMBER)] {
        canvas.disc(centre(cell), pitch * 2 / 3, colour, FULL / 4);
        canvas.disc(centre(cell), pitch * 2 / 5, colour, FULL);
    }
    format!("{:>3} cells searched, path of {}", seen.len(), visits[&head].distance)
}
