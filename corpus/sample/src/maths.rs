//! Fixed-point geometry, noise and random numbers.

use std::ops::{Add, Sub};

/// One, in the fixed point of sines and noise.
pub const ONE: i32 = 1 << 12;
/// A full turn.
pub const TURN: i32 = 1 << 12;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Point {
    pub x: i32,
    pub y: i32,
}

pub const fn point(x: i32, y: i32) -> Point {
    Point { x, y }
}

impl Point {
    pub fn polar(radius: i32, angle: i32) -> Self {
        point(radius * cosine(angle) / ONE, radius * sine(angle) / ONE)
    }

    pub fn dot(self, other: Self) -> i64 {
        i64::from(self.x) * i64::from(other.x) + i64::from(self.y) * i64::from(other.y)
    }

    pub fn cross(self, other: Self) -> i64 {
        i64::from(self.x) * i64::from(other.y) - i64::from(self.y) * i64::from(other.x)
    }

    pub fn length(self) -> i32 {
        (self.dot(self) as u64).isqrt() as i32
    }

    pub fn scaled(self, numerator: i64, denominator: i64) -> Self {
        let scale = |value: i32| (i64::from(value) * numerator / denominator.max(1)) as i32;
        point(scale(self.x), scale(self.y))
    }

    pub fn rotated(self, angle: i32) -> Self {
        let (sin, cos) = (sine(angle), cosine(angle));
        point((self.x * cos - self.y * sin) / ONE, (self.x * sin + self.y * cos) / ONE)
    }
}

impl Add for Point {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        point(self.x + other.x, self.y + other.y)
    }
}

impl Sub for Point {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        point(self.x - other.x, self.y - other.y)
    }
}

/// Bhaskara's approximation, which is within a five-hundredth.
pub fn sine(angle: i32) -> i32 {
    let half = TURN / 2;
    let angle = angle.rem_euclid(TURN);
    let arch = i64::from((angle % half) * (half - angle % half));
    let size = (16 * arch * i64::from(ONE) / (5 * i64::from(half * half) - 4 * arch)) as i32;
    if angle < half { size } else { -size }
}

pub fn cosine(angle: i32) -> i32 {
    sine(angle + TURN / 4)
}

/// Goes from 0 to `ONE` with `progress`, slowly at both ends.
pub fn ease(progress: i32) -> i32 {
    let progress = progress.clamp(0, ONE);
    progress * progress / ONE * (3 * ONE - 2 * progress) / ONE
}

fn scramble(mut value: u32) -> u32 {
    value = (value ^ (value >> 16)).wrapping_mul(0x7feb_352d);
    value = (value ^ (value >> 15)).wrapping_mul(0x846c_a68b);
    value ^ (value >> 16)
}

/// Smooth noise from 0 to `ONE`, with features `cell` apart, that repeats after `period`.
pub fn noise(at: Point, cell: i32, period: i32) -> i32 {
    let corner = |right: i32, down: i32| {
        let [x, y] = [at.x / cell + right, at.y / cell + down].map(|index| (index % (period / cell)) as u32);
        (scramble(x ^ scramble(y + ((cell as u32) << 16))) >> 20) as i32
    };
    let between = |from: i32, to: i32, offset: i32| from + (to - from) * ease(offset % cell * ONE / cell) / ONE;
    between(between(corner(0, 0), corner(1, 0), at.x), between(corner(0, 1), corner(1, 1), at.x), at.y)
}

pub struct Random(pub u32);

impl Random {
    pub fn below(&mut self, limit: i32) -> i32 {
        self.0 = self.0.wrapping_add(0x9e37_79b9);
        ((u64::from(scramble(self.0)) * limit as u64) >> 32) as i32
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last as i32 + 1) as usize);
        }
    }
}
