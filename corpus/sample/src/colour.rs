//! Colours and ramps.

/// Red, green and blue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Colour(pub [u8; 3]);

/// The amount that stands for all of something, in mixing and shading.
pub const FULL: i32 = 256;

pub const NIGHT: Colour = Colour::hex(0x0e1330);
pub const PAPER: Colour = Colour::hex(0xf6f4ee);
pub const AMBER: Colour = Colour::hex(0xffb547);
pub const SUNSET: [Colour; 6] = palette([0x1b1f5e, 0x5b2a9d, 0xc2408f, 0xf9734f, 0xffc15e, 0xfff4d6]);
pub const LAGOON: [Colour; 5] = palette([0x232a7a, 0x2563c9, 0x17a8c7, 0x4fdcb4, 0xe4fbc9]);

pub const fn palette<const N: usize>(codes: [u32; N]) -> [Colour; N] {
    let mut colours = [Colour([0; 3]); N];
    let mut index = 0;
    while index < N {
        colours[index] = Colour::hex(codes[index]);
        index += 1;
    }
    colours
}

impl Colour {
    pub const fn hex(code: u32) -> Self {
        Self([(code >> 16) as u8, (code >> 8) as u8, code as u8])
    }

    /// Moves `amount` of the way to `other`.
    pub fn mix(self, other: Self, amount: i32) -> Self {
        let amount = amount.clamp(0, FULL);
        Self(std::array::from_fn(|channel| {
            let (from, to) = (i32::from(self.0[channel]), i32::from(other.0[channel]));
            (from + (((to - from) * amount) >> 8)) as u8
        }))
    }

    /// Darkens below `FULL`, and brightens above it.
    pub fn shade(self, light: i32) -> Self {
        Self(self.0.map(|channel| ((i32::from(channel) * light) >> 8).clamp(0, 255) as u8))
    }

    pub fn is_light(self) -> bool {
        let [red, green, blue] = self.0.map(u32::from);
        54 * red + 183 * green + 19 * blue > 150 << 8
    }
}

/// The colour at `position` out of `length` along evenly spaced `stops`.
pub fn ramp(stops: &[Colour], position: i32, length: i32) -> Colour {
    let last = stops.len() - 1;
    let scaled = position.clamp(0, length) * last as i32 * FULL / length.max(1);
    let index = (scaled / FULL) as usize;
    stops[index].mix(stops[last.min(index + 1)], scaled % FULL)
}
