//! A turning trefoil knot, drawn face by face from back to front.

use crate::canvas::{Canvas, PIXEL};
use crate::colour::{Colour, FULL, LAGOON, NIGHT, PAPER, ramp};
use crate::maths::{ONE, Point, TURN, cosine, point, sine};

const RINGS: i32 = 96;
const FACES_PER_RING: i32 = 12;
const TUBE_RADIUS: i32 = ONE / 5;
const EYE_DISTANCE: i32 = 5 * ONE;
const LIGHT: Vector = [-1640, -2460, -2830];

type Vector = [i32; 3];

struct Face {
    depth: i32,
    corners: [Point; 4],
    colour: Colour,
}

fn difference(to: Vector, from: Vector) -> Vector {
    std::array::from_fn(|axis| to[axis] - from[axis])
}

fn dot(a: Vector, b: Vector) -> i32 {
    a.into_iter().zip(b).map(|(a, b)| a * b).sum::<i32>() / ONE
}

/// The direction at right angles to both, of length `ONE`.
fn perpendicular(a: Vector, b: Vector) -> Vector {
    let product =
        [(1, 2), (2, 0), (0, 1)].map(|(first, second)| i64::from(a[first] * b[second] - a[second] * b[first]));
    let length = product.iter().map(|part| part * part).sum::<i64>().isqrt().max(1);
    product.map(|part| (part * i64::from(ONE) / length) as i32)
}

fn spine(ring: i32) -> Vector {
    let angle = ring * TURN / RINGS;
    let flat = Point::polar(ONE * 7 / 10 + cosine(3 * angle) * 7 / 20, 2 * angle);
    [flat.x, flat.y, sine(3 * angle) * 2 / 5]
}

/// The corners of one ring of the tube, turned to where they are in `frame`.
fn ring_corners(ring: i32, frame: i32) -> Vec<Vector> {
    let centre = spine(ring);
    let tangent = difference(spine(ring + 1), spine(ring - 1));
    let across = perpendicular(tangent, [0, 0, ONE]);
    let up = perpendicular(tangent, across);
    let corner = |face: i32| {
        let offset = Point::polar(TUBE_RADIUS, face * TURN / FACES_PER_RING);
        let [x, y, z] =
            std::array::from_fn(|axis| centre[axis] + (across[axis] * offset.x + up[axis] * offset.y) / ONE);
        let spun = point(x, y).rotated(frame * 7);
        let tilted = point(spun.y, z).rotated(300 + frame * 11);
        [spun.x, tilted.x, tilted.y]
    };
    (0..=FACES_PER_RING).map(corner).collect()
}

pub fn draw(canvas: &mut Canvas, frame: i32) -> String {
    let middle = canvas.extent().scaled(1, 2) - point(0, canvas.units(8));
    let (focus, glow) = (canvas.units(420), canvas.units(190));
    canvas
        .paint(|x, y| Colour::hex(0x3a2f86).mix(NIGHT, (point(x * PIXEL, y * PIXEL) - middle).length() * FULL / glow));
    let project = |[x, y, z]: Vector| middle + point(x, y).scaled(focus.into(), (z + EYE_DISTANCE).into());

    let rings: Vec<_> = (0..=RINGS).map(|ring| ring_corners(ring % RINGS, frame)).collect();
    let mut faces = Vec::new();
    for (pair, ring) in rings.windows(2).zip(0..) {
        let tint = ramp(&LAGOON[1..], sine(ring * TURN / RINGS) + ONE, 2 * ONE);
        for (near, far) in pair[0].windows(2).zip(pair[1].windows(2)) {
            let solid = [near[0], near[1], far[1], far[0]];
            let corners = solid.map(project);
            if (corners[2] - corners[0]).cross(corners[3] - corners[1]) < 0 {
                let normal = perpendicular(difference(solid[2], solid[0]), difference(solid[3], solid[1]));
                let lit = dot(normal, LIGHT).max(0);
                let glint = (0..4).fold(lit, |glint, _| glint * glint / ONE);
                let colour = tint.shade(70 + lit * 190 / ONE).mix(PAPER, glint * 150 / ONE);
                faces.push(Face { depth: solid.iter().map(|corner| corner[2]).sum(), corners, colour });
            }
        }
    }
    faces.sort_by_key(|face| -face.depth);
    for face in &faces {
        canvas.polygon(&face.corners, face.colour, FULL);
    }
    format!("{} of {} faces in view", faces.len(), RINGS * FACES_PER_RING)
}
