//! Ray-traced spheres in orbit round a mirror ball.

use std::ops::{Add, Mul, Sub};

use crate::canvas::Canvas;
use crate::colour::Colour;
use crate::maths::{ONE, TURN, cosine, sine};

const BOUNCES: usize = 4;
const SUN: Vector = Vector(-0.48, 0.8, -0.36);
const HORIZON: Vector = Vector(1.0, 0.62, 0.42);
const ZENITH: Vector = Vector(0.05, 0.08, 0.38);
const WHITE: Vector = Vector(1.0, 1.0, 1.0);
const TINTS: [Vector; 5] = [
    Vector(0.95, 0.12, 0.2),
    Vector(1.0, 0.58, 0.06),
    Vector(0.04, 0.7, 0.52),
    Vector(0.06, 0.3, 0.95),
    Vector(0.5, 0.14, 0.9),
];

/// A position, a direction or an amount of light.
#[derive(Clone, Copy)]
struct Vector(f32, f32, f32);

impl Vector {
    fn dot(self, other: Self) -> f32 {
        self.0 * other.0 + self.1 * other.1 + self.2 * other.2
    }

    fn unit(self) -> Self {
        self * self.dot(self).sqrt().recip()
    }

    fn mix(self, other: Self, amount: f32) -> Self {
        self + (other - self) * amount.clamp(0.0, 1.0)
    }
}

impl Add for Vector {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0, self.1 + other.1, self.2 + other.2)
    }
}

impl Sub for Vector {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        self + other * -1.0
    }
}

impl Mul<f32> for Vector {
    type Output = Self;
    fn mul(self, factor: f32) -> Self {
        Self(self.0 * factor, self.1 * factor, self.2 * factor)
    }
}

struct Sphere {
    centre: Vector,
    radius: f32,
    tint: Vector,
    mirror: f32,
}

impl Sphere {
    /// How far along the ray its closest approach to the centre is, and the square of the gap there.
    fn approach(&self, origin: Vector, direction: Vector) -> (f32, f32) {
        let offset = self.centre - origin;
        let along = offset.dot(direction);
        (along, offset.dot(offset) - along * along)
    }

    fn distance(&self, origin: Vector, direction: Vector) -> Option<f32> {
        let (along, gap) = self.approach(origin, direction);
        let depth = self.radius * self.radius - gap;
        (depth > 0.0).then(|| along - depth.sqrt()).filter(|&distance| distance > 1e-3)
    }
}

/// How much of the sun `at` sees. Rays that only graze a sphere give the shadow a soft edge.
fn sunlight(spheres: &[Sphere], at: Vector) -> f32 {
    let past = |sphere: &Sphere| match sphere.approach(at, SUN) {
        (along, gap) if along > 0.0 => ((gap.abs().sqrt() - sphere.radius) * 7.0 / along + 0.5).clamp(0.0, 1.0),
        _ => 1.0,
    };
    spheres.iter().map(past).product()
}

fn floor_tint(at: Vector, distance: f32) -> Vector {
    let stripe = |position: f32| {
        let wave = ((position * 0.5 - (position * 0.5).floor()) - 0.5).abs() - 0.25;
        (wave * 2400.0 / (distance * distance + 8.0)).clamp(-1.0, 1.0)
    };
    Vector(0.07, 0.08, 0.2).mix(Vector(0.8, 0.76, 0.8), 0.5 + 0.5 * stripe(at.0) * stripe(at.2))
}

/// The light along a ray, and the number of rays that it took.
fn trace(spheres: &[Sphere], mut origin: Vector, mut direction: Vector) -> (Vector, usize) {
    let (mut light, mut weight) = (WHITE * 0.0, 1.0);
    for bounce in 1..=BOUNCES {
        let hits = spheres.iter().filter_map(|sphere| Some((sphere.distance(origin, direction)?, sphere)));
        let (at, normal, tint, mirror, haze) = match hits.min_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((distance, sphere)) => {
                let at = origin + direction * distance;
                (at, (at - sphere.centre).unit(), sphere.tint, sphere.mirror, 0.0)
            }
            None if direction.1 < 0.0 => {
                let distance = origin.1 / -direction.1;
                let at = origin + direction * distance;
                (at, Vector(0.0, 1.0, 0.0), floor_tint(at, distance), 0.25, 1.0 - 500.0 / (500.0 + distance * distance))
            }
            None => return (light + HORIZON.mix(ZENITH, direction.1.sqrt() * 1.6) * weight, bounce),
        };
        let sun = sunlight(spheres, at);
        direction = direction - normal * (2.0 * direction.dot(normal));
        let glint = direction.dot(SUN).max(0.0).powi(64) * sun;
        let surface = tint * ((0.16 + 0.9 * sun * normal.dot(SUN).max(0.0)) * (1.0 - mirror)) + WHITE * glint;
        light = light + surface.mix(HORIZON, haze) * weight;
        weight *= mirror * (1.0 - haze);
        origin = at;
    }
    (light, BOUNCES)
}

pub fn draw(canvas: &mut Canvas, frame: i32) -> String {
    let real = |fixed: i32| fixed as f32 / ONE as f32;
    let mut spheres = vec![Sphere { centre: Vector(0.0, 1.0, 0.0), radius: 1.0, tint: WHITE, mirror: 0.85 }];
    spheres.extend(TINTS.into_iter().zip(0..).map(|(tint, index)| {
        let angle = frame * 12 + index * TURN / TINTS.len() as i32 + 260;
        let hop = real(sine(angle * 3 + index * 700).abs()) * 0.5;
        let centre = Vector(real(cosine(angle)) * 1.65, 0.42 + hop, real(sine(angle)) * 1.65);
        Sphere { centre, radius: 0.42, tint, mirror: 0.14 }
    }));
    let (width, height) = (canvas.width as f32, canvas.height as f32);
    let mut rays = 0;
    let mut look = |x: f32, y: f32| {
        let (right, up) = ((x - width / 2.0) / width.min(height), (height / 2.0 - y) / width.min(height));
        let (light, bounces) = trace(&spheres, Vector(0.0, 2.1, -5.6), Vector(right, up - 0.3, 1.2 + up * 0.24).unit());
        rays += bounces;
        light
    };
    // Only pixels that differ from the one above or to the left are worth more rays.
    let mut above = vec![ZENITH; canvas.width as usize + 1];
    canvas.paint(|column, row| {
        let (x, y, column) = (column as f32, row as f32, column as usize);
        let mut light = look(x + 0.5, y + 0.5);
        let is_edge = above[column..column + 2].iter().any(|&other| (light - other).dot(light - other) > 0.03);
        above[column + 1] = light;
        if is_edge {
            light = (light + look(x - 0.1, y + 0.3) + look(x + 0.3, y - 0.1) + look(x + 0.1, y + 0.1)) * 0.25;
        }
        Colour([light.0, light.1, light.2].map(|channel| (channel.sqrt() * 255.0) as u8))
    });
    format!("{rays} rays, {:.2} per pixel", rays as f32 / (width * height))
}
