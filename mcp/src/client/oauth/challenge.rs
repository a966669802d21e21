//! What a server's 401 or 403 asks for.

use tieline_http::http::header::WWW_AUTHENTICATE;
use tieline_http::http::{HeaderMap, StatusCode};

#[derive(Debug, Default, PartialEq)]
pub(super) struct Challenge {
    pub(super) resource_metadata: Option<String>,
    pub(super) scopes: Vec<String>,
    pub(super) error: Option<String>,
    pub(super) offers_dpop: bool,
}

impl Challenge {
    /// `None` when no token would change the answer.
    pub(super) fn of(status: StatusCode, headers: &HeaderMap) -> Option<Self> {
        if !matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            return None;
        }
        let mut found = Self::default();
        let values = headers.get_all(WWW_AUTHENTICATE).into_iter();
        let challenges = values
            .filter_map(|value| value.to_str().ok())
            .flat_map(|value| http_auth::ChallengeParser::new(value).map_while(Result::ok));
        for challenge in challenges {
            match &*challenge.scheme.to_ascii_lowercase() {
                "bearer" => {}
                "dpop" => found.offers_dpop = true,
                _ => continue,
            }
            for (name, value) in challenge.params {
                let value = value.to_unescaped();
                match &*name.to_ascii_lowercase() {
                    "resource_metadata" => found.resource_metadata = Some(value),
                    "scope" => found.scopes = split_scopes(&value),
                    "error" => found.error = Some(value),
                    _ => {}
                }
            }
        }
        (status == StatusCode::UNAUTHORIZED || found.is("insufficient_scope")).then_some(found)
    }

    pub(super) fn is(&self, error: &str) -> bool {
        self.error.as_deref() == Some(error)
    }
}

pub(super) fn split_scopes(scopes: &str) -> Vec<String> {
    scopes.split_whitespace().map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(status: u16, value: &'static str) -> Option<Challenge> {
        let headers = HeaderMap::from_iter([(WWW_AUTHENTICATE, value.parse().unwrap())]);
        Challenge::of(status.try_into().unwrap(), &headers)
    }

    #[test]
    fn reads_the_bearer_challenge_among_others() {
        let header =
            r#"Basic realm="a, scope=no", bearer Scope="a b", resource_metadata="https://x/m""#;
        let challenge = read(401, header).unwrap();
        assert_eq!(challenge.scopes, ["a", "b"]);
        assert_eq!(challenge.resource_metadata.as_deref(), Some("https://x/m"));
    }

    #[test]
    fn only_a_missing_scope_makes_a_403_a_challenge() {
        assert_eq!(read(403, r#"Bearer error="invalid_request""#), None);
        assert!(read(403, "Bearer error=insufficient_scope").is_some());
    }
}
