//! Matches URIs against RFC 6570 templates, in time linear in the URI.

use percent_encoding::percent_decode_str;

/// Longer URIs match no template.
const LONGEST_URI: usize = 16 << 10;

pub(super) struct Template {
    parts: Vec<Part>,
    /// The variables of a closing `{?…}`, which may come in any order or not at all.
    query: Vec<String>,
}

enum Part {
    Literal(String),
    /// One or more bytes, none of them in `stops`.
    Variable {
        name: String,
        stops: &'static [u8],
    },
}

impl Template {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let mut template = Self {
            parts: Vec::new(),
            query: Vec::new(),
        };
        let mut rest = text;
        while !rest.is_empty() {
            let (literal, after) = rest.split_at(rest.find('{').unwrap_or(rest.len()));
            template.push_literal(literal)?;
            let Some(after) = after.strip_prefix('{') else {
                break;
            };
            let (expression, after) = after.split_once('}').ok_or("a `{` is not closed")?;
            template.push_expression(expression)?;
            rest = after;
        }
        Ok(template)
    }

    fn push_literal(&mut self, text: &str) -> Result<(), String> {
        if !text.is_empty() {
            self.push(Part::Literal(text.to_owned()))?;
        }
        Ok(())
    }

    fn push(&mut self, part: Part) -> Result<(), String> {
        self.parts.push(part);
        self.query
            .is_empty()
            .then_some(())
            .ok_or_else(|| "`{?…}` must come last".to_owned())
    }

    fn push_expression(&mut self, expression: &str) -> Result<(), String> {
        let operator = expression
            .get(..1)
            .filter(|it| "+#./;?&".contains(it))
            .unwrap_or_default();
        for (index, variable) in expression[operator.len()..].split(',').enumerate() {
            let name = variable.trim_end_matches('*');
            if name.is_empty()
                || !name
                    .bytes()
                    .all(|it| it.is_ascii_alphanumeric() || it == b'_')
            {
                return Err(format!("`{{{expression}}}` cannot be matched"));
            }
            let (before, stops): (&str, &[u8]) = match operator {
                "?" | "&" => {
                    self.query.push(name.to_owned());
                    continue;
                }
                "" if index == 0 => ("", b"/?#"),
                "+" if index == 0 => ("", b"?#"),
                "#" if index == 0 => ("#", b""),
                "" => (",", b"/?#"),
                "+" | "#" => (",", b"?#"),
                "/" if variable != name => ("/", b"?#"),
                ";" => (&format!(";{name}="), b"/?#;"),
                _ => (operator, b"/?#"),
            };
            self.push_literal(before)?;
            self.push(Part::Variable {
                name: name.to_owned(),
                stops,
            })?;
        }
        Ok(())
    }

    pub(super) fn variables(&self) -> impl Iterator<Item = &str> {
        let in_path = self.parts.iter().filter_map(|part| match part {
            Part::Variable { name, .. } => Some(name),
            Part::Literal(_) => None,
        });
        in_path.chain(&self.query).map(String::as_str)
    }

    /// The decoded value of each variable, if `uri` fits.
    pub(super) fn matches(&self, uri: &str) -> Option<Vec<(String, String)>> {
        if uri.len() > LONGEST_URI {
            return None;
        }
        let (path, query) = match uri.split_once('?') {
            Some(split) if !self.query.is_empty() => split,
            _ => (uri, ""),
        };
        let mut found = self.match_path(path)?;
        let pairs = query
            .split('&')
            .map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        found.extend(pairs.filter(|(name, _)| self.query.iter().any(|known| known == name)));
        found
            .into_iter()
            .map(|(name, value)| Some((name.to_owned(), decode(value)?)))
            .collect()
    }

    fn match_path<'a>(&'a self, path: &'a str) -> Option<Vec<(&'a str, &'a str)>> {
        let bytes = path.as_bytes();
        // `fits[i][at]` says whether the parts from `i` on match the text from `at` on.
        let mut fits = vec![vec![false; bytes.len() + 1]; self.parts.len() + 1];
        fits[self.parts.len()][bytes.len()] = true;
        for (i, part) in self.parts.iter().enumerate().rev() {
            for at in (0..bytes.len()).rev() {
                fits[i][at] = match part {
                    Part::Literal(text) => {
                        bytes[at..].starts_with(text.as_bytes()) && fits[i + 1][at + text.len()]
                    }
                    Part::Variable { stops, .. } => {
                        !stops.contains(&bytes[at]) && (fits[i + 1][at + 1] || fits[i][at + 1])
                    }
                };
            }
        }
        let mut at = fits[0][0].then_some(0)?;
        let mut found = Vec::new();
        for (i, part) in self.parts.iter().enumerate() {
            match part {
                Part::Literal(text) => at += text.len(),
                Part::Variable { name, .. } => {
                    // A variable takes as much as it can.
                    let end = (at + 1..=bytes.len()).find(|&end| !fits[i][end])?;
                    found.push((name.as_str(), path.get(at..end)?));
                    at = end;
                }
            }
        }
        Some(found)
    }
}

/// Values often end up in file paths, so one that would leave a folder matches nothing.
fn decode(value: &str) -> Option<String> {
    let value = percent_decode_str(value).decode_utf8().ok()?;
    let climbs =
        value.starts_with(['/', '\\']) || value.split(['/', '\\']).any(|segment| segment == "..");
    (!climbs && !value.contains('\0')).then(|| value.into_owned())
}
