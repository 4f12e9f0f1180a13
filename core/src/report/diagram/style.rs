//! The styles of locals and edges. Color is never the only cue: locals also differ in shape, and show their index.

/// The Okabe-Ito palette, which is distinguishable with color vision deficiency, each with a legible text color.
const PALETTE: [(&str, &str); 8] = [
    ("#56b4e9", "black"),
    ("#e69f00", "black"),
    ("#009e73", "black"),
    ("#cc79a7", "black"),
    ("#f0e442", "black"),
    ("#0072b2", "white"),
    ("#bbbbbb", "black"),
    ("#d55e00", "black"),
];

/// The colors of sites and edges that agree and disagree with a mark.
pub(super) const AGREEING_COLOR: &str = "#2b7bd6";
pub(super) const DISAGREEING_COLOR: &str = "#d9730d";

/// Selects a color and a shape. It may exceed the length of the palette.
#[derive(Clone, Copy)]
pub(super) struct PaletteIndex(pub usize);

impl PaletteIndex {
    pub fn fill_color(self) -> &'static str {
        PALETTE[self.0 % PALETTE.len()].0
    }

    pub fn text_color(self) -> &'static str {
        PALETTE[self.0 % PALETTE.len()].1
    }

    /// Returns a circle, square or diamond centered at the origin. The shape changes each time the colors repeat.
    pub fn to_shape(self, radius: f64) -> RoundedSquare {
        match self.0 / PALETTE.len() % 3 {
            0 => RoundedSquare { half_side: radius, corner_radius: radius, rotation_degrees: 0 },
            1 => RoundedSquare { half_side: radius - 1.0, corner_radius: 4.0, rotation_degrees: 0 },
            _ => RoundedSquare { half_side: radius - 2.0, corner_radius: 4.0, rotation_degrees: 45 },
        }
    }
}

pub(super) struct RoundedSquare {
    pub half_side: f64,
    pub corner_radius: f64,
    pub rotation_degrees: u8,
}

/// The state of an edge under one coloring, in drawing order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum EdgeStyle {
    Interference,
    /// A constraint edge whose endpoints are in different locals.
    Satisfied,
    /// A constraint edge whose endpoints share a local.
    Violated,
}

impl EdgeStyle {
    pub const ALL: [Self; 3] = [Self::Interference, Self::Satisfied, Self::Violated];

    pub fn legend_label(self) -> &'static str {
        match self {
            Self::Interference => "interference",
            Self::Satisfied => "constraint, met",
            Self::Violated => "constraint, not met",
        }
    }
}
