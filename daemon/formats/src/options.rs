//! The flags that settle an ambiguous file or move a limit.

use clap::builder::BoolishValueParser;

/// How to read input files. Whatever is left unset is worked out from the file.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(about = None, long_about = None)]
pub struct ReadOptions {
    /// What separates the cells of a text file
    #[arg(long, help_heading = HEADING)]
    pub delimiter: Option<Delimiter>,

    /// The decimal mark of a text file; the other mark may then group thousands
    #[arg(long, value_name = "MARK", help_heading = HEADING)]
    pub decimal: Option<Decimal>,

    /// Whether the first row of a text file names the columns
    #[arg(long, value_name = "yes|no", help_heading = HEADING)]
    #[arg(value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub header: Option<bool>,

    /// Whether the first column of a text file names the rows
    #[arg(long, value_name = "yes|no", help_heading = HEADING)]
    #[arg(value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub row_labels: Option<bool>,

    /// Ignore this many lines at the top of a text file
    #[arg(long, value_name = "COUNT", default_value_t = 0, help_heading = HEADING)]
    pub skip_lines: usize,

    /// What the lines of a text file stand for
    #[arg(long, help_heading = HEADING)]
    pub layout: Option<Layout>,

    /// Whether `4 +2j` in a text file is one complex number, and not two cells
    #[arg(long, value_name = "yes|no", help_heading = HEADING)]
    #[arg(value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub spaced_complex: Option<bool>,

    /// Which axis counts the members of a batch
    #[arg(long, value_name = "AXIS", help_heading = HEADING)]
    pub batch_axis: Option<BatchAxis>,

    /// The largest file or array to read, such as 500M or 40G [default: half of the memory]
    #[arg(long, value_name = "BYTES", value_parser = parse_size, help_heading = HEADING)]
    pub max_size: Option<usize>,

    /// How many times its own size a large compressed file may expand to [default: 200]
    #[arg(long, value_name = "RATIO", help_heading = HEADING)]
    pub max_expansion: Option<usize>,

    /// The bytes of memory that this process may use, which set the default of `max_size`.
    #[arg(skip)]
    pub memory: Option<usize>,

    /// The shape that the caller wants, which settles some files that have two readings.
    #[arg(skip)]
    pub expected: Expected,
}

const HEADING: &str = "Reading files";

/// What separates cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[allow(missing_docs)]
pub enum Delimiter {
    #[value(alias = ",")]
    Comma,
    #[value(alias = ";")]
    Semicolon,
    #[value(alias = "\t", alias = "\\t")]
    Tab,
    #[value(alias = " ")]
    Space,
}

impl Delimiter {
    pub(crate) fn byte(self) -> u8 {
        match self {
            Self::Comma => b',',
            Self::Semicolon => b';',
            Self::Tab => b'\t',
            Self::Space => b' ',
        }
    }
}

/// What separates a number's whole part from its fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[allow(missing_docs)]
pub enum Decimal {
    #[value(alias = ".")]
    Point,
    #[value(alias = ",")]
    Comma,
}

/// What the lines of a text file stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Layout {
    /// A row a line
    Table,
    /// The counts of columns and rows, then a row a line
    Sized,
    /// The counts of rows, columns and entries, then a row, a column and a value a line
    Coordinate,
}

/// Which axis counts the members of a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum BatchAxis {
    /// count x n x n, as in NumPy
    First,
    /// n x n x count, as MATLAB's pages
    Last,
}

/// What a caller will do with a matrix.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Expected {
    /// Nothing is known.
    #[default]
    Anything,
    /// The n x n matrix of a system.
    Square,
    /// The same with b as one more column.
    Augmented,
    /// The right-hand sides of a system with this many rows.
    Rows(usize),
    /// The matrix of a system of any shape, where a stray row or column would give a wrong answer.
    Rectangular,
}

impl Expected {
    /// Whether a user may have meant a matrix of this shape.
    pub(crate) fn allows(self, [rows, columns]: [usize; 2]) -> bool {
        match self {
            Self::Anything | Self::Rectangular => true,
            Self::Square => columns == rows,
            // B may have been forgotten.
            Self::Augmented => columns == rows + 1 || columns == rows,
            Self::Rows(order) => rows == order || [rows, columns] == [1, order],
        }
    }
}

fn parse_size(text: &str) -> Result<usize, String> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.to_ascii_lowercase();
    let prefix = unit.trim_end_matches('b').trim_end_matches('i');
    let power = ["", "k", "m", "g", "t"].iter().position(|known| *known == prefix);
    match (number.trim().parse::<f64>(), power) {
        (Ok(number), Some(power)) if number >= 0.0 => {
            Ok((number * 1024f64.powi(power as i32)) as usize)
        }
        _ => Err("expected a size such as 4096, 500M or 1.5G".into()),
    }
}
