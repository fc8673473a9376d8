//! The chart: horizontal bars, in panels that each have their own scale.

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::figures::number;

const WIDTH: u32 = 820;
const LABEL_WIDTH: u32 = 290;
const BAR_HEIGHT: u32 = 26;
const HEADING_HEIGHT: u32 = 44;
const OURS: RGBColor = RGBColor(0x1f, 0x6f, 0xb5);
const THEIRS: RGBColor = RGBColor(0xa8, 0xad, 0xb3);

pub struct Panel {
    pub title: &'static str,
    pub bars: Vec<Bar>,
}

pub struct Bar {
    pub label: String,
    pub nanoseconds: f64,
    /// Whether it is distid's.
    pub ours: bool,
}

impl Panel {
    fn height(&self) -> u32 {
        HEADING_HEIGHT + BAR_HEIGHT * self.bars.len() as u32
    }
}

/// The text of an SVG file.
pub fn draw(panels: &[Panel]) -> Result<String> {
    const TITLE: &str = "Whole-query time a row. Blue is distid; each panel has its own scale.";
    let height = HEADING_HEIGHT + panels.iter().map(Panel::height).sum::<u32>();
    let mut svg = String::new();
    {
        let root = SVGBackend::with_string(&mut svg, (WIDTH, height)).into_drawing_area();
        root.fill(&WHITE)?;
        let mut rest = root.titled(TITLE, ("sans-serif", 20))?;
        for panel in panels {
            let (area, below) = rest.split_vertically(panel.height());
            draw_panel(&area, panel)?;
            rest = below;
        }
        root.present()?;
    }
    Ok(svg)
}

fn draw_panel(area: &DrawingArea<SVGBackend, Shift>, panel: &Panel) -> Result<()> {
    let font = ("sans-serif", 17).into_font();
    let aligned = |side| TextStyle::from(font.clone()).pos(Pos::new(side, VPos::Center));
    let heading = TextStyle::from(font.style(FontStyle::Bold));
    area.draw_text(panel.title, &heading, (LABEL_WIDTH as i32, 24))?;

    let times = panel.bars.iter().map(|bar| bar.nanoseconds);
    let chart = ChartBuilder::on(area)
        .margin_top(HEADING_HEIGHT)
        .margin_left(LABEL_WIDTH)
        .margin_right(90)
        .build_cartesian_2d(0.0..times.fold(0.0, f64::max), 0.0..panel.bars.len() as f64)?;
    let plot = chart.plotting_area();
    for (place, bar) in panel.bars.iter().rev().enumerate() {
        let (middle, end) = (place as f64 + 0.5, bar.nanoseconds);
        let colour = if bar.ours { OURS } else { THEIRS };
        let corners = [(0.0, middle - 0.36), (end, middle + 0.36)];
        plot.draw(&Rectangle::new(corners, colour.filled()))?;
        let label = Text::new(bar.label.clone(), (-8, 0), aligned(HPos::Right));
        plot.draw(&(EmptyElement::at((0.0, middle)) + label))?;
        let figure = format!("{} ns", number(end, 0));
        let figure = Text::new(figure, (8, 0), aligned(HPos::Left));
        plot.draw(&(EmptyElement::at((end, middle)) + figure))?;
    }
    Ok(())
}
