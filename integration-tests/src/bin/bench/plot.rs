//! The comparison as a picture. Each panel has a linear scale of its own.

use crate::measure::rounded;

const CONTENDERS: [(&str, &str); 3] = [("Airflow", "#c2703d"), ("Pitot", "#2f6fde"), ("Floor", "#9aa3ad")];
const PANEL: (usize, usize) = (440, 112);
const LONGEST_BAR: f64 = 250.0;

pub struct Panel {
    pub title: &'static str,
    pub unit: &'static str,
    /// The values for Airflow, Pitot and the floor, in that order.
    pub bars: [Option<f64>; 3],
}

pub fn svg(panels: &[Panel]) -> String {
    let width = 2 * PANEL.0;
    let height = panels.len().div_ceil(2) * PANEL.1 + 8;
    let panels = panels.iter().enumerate().map(|(number, panel)| {
        let left = number % 2 * PANEL.0 + 16;
        let top = number / 2 * PANEL.1 + 26;
        format!("<g transform='translate({left} {top})'>\n{}</g>\n", draw(panel))
    });
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width} {height}' width='{width}' \
         font-family='system-ui, sans-serif' font-size='13' fill='#1f2933'>\n\
         <rect width='100%' height='100%' rx='8' fill='#fff'/>\n{}</svg>\n",
        String::from_iter(panels)
    )
}

fn draw(Panel { title, unit, bars }: &Panel) -> String {
    let largest = bars.iter().flatten().copied().fold(0.0, f64::max);
    let bars = bars.iter().zip(CONTENDERS).enumerate().filter_map(|(row, (figure, (name, colour)))| {
        let figure = (*figure)?;
        let top = 10 + 22 * row;
        let length = (LONGEST_BAR * figure / largest).max(1.0);
        let baseline = top + 13;
        Some(format!(
            "<text y='{baseline}'>{name}</text><rect x='56' y='{top}' width='{length:.1}' height='16' fill='{colour}'/>\
             <text x='{:.1}' y='{baseline}'>{} {unit}</text>\n",
            62.0 + length,
            rounded(figure)
        ))
    });
    format!("<text font-weight='600'>{title}</text>\n{}", String::from_iter(bars))
}
