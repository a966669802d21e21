//! Tokens are signed here with ring, apart from the library that verifies them.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, UNIX_EPOCH};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use futures_util::future::join_all;
use http::StatusCode;
use ring::rand::SystemRandom;
use ring::signature::{
    ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, Ed25519KeyPair, KeyPair,
};
use serde_json::{Value, json};
use tieline_http::{AuthError, JwtVerifier, Request, Secret, Verifier, response};

use crate::support::{Clock, serve, soon};

fn b64(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

fn now() -> u64 {
    UNIX_EPOCH.elapsed().unwrap().as_secs()
}

/// A good token but for `changes`, in which null removes a claim.
fn token(header: Value, changes: Value, sign: impl Fn(&[u8]) -> String) -> Secret {
    let mut claims =
        json!({"iss": "https://id.test", "aud": "api", "sub": "ada", "exp": now() + 3600});
    let members = claims.as_object_mut().unwrap();
    members.extend(changes.as_object().unwrap().clone());
    members.retain(|_, value| !value.is_null());
    let message = format!("{}.{}", b64(header.to_string()), b64(claims.to_string()));
    format!("{message}.{}", sign(message.as_bytes())).into()
}

struct Key(&'static str, EcdsaKeyPair);

impl Key {
    fn new(id: &'static str) -> Self {
        let pkcs8 = EcdsaKeyPair::generate_pkcs8(&ES256, &SystemRandom::new()).unwrap();
        Self(
            id,
            EcdsaKeyPair::from_pkcs8(&ES256, pkcs8.as_ref(), &SystemRandom::new()).unwrap(),
        )
    }

    fn jwk(&self) -> Value {
        let (x, y) = self.1.public_key().as_ref()[1..].split_at(32);
        json!({"kty": "EC", "crv": "P-256", "kid": self.0, "x": b64(x), "y": b64(y)})
    }

    fn token(&self, changes: Value) -> Secret {
        let sign = |message: &[u8]| b64(self.1.sign(&SystemRandom::new(), message).unwrap());
        token(json!({"alg": "ES256", "kid": self.0}), changes, sign)
    }
}

/// Publishes keys, or fails while they are null.
#[derive(Default)]
struct Issuer {
    keys: Mutex<Value>,
    fetches: AtomicUsize,
}

impl Issuer {
    async fn start(keys: Value) -> (Arc<Self>, JwtVerifier) {
        let issuer = Arc::new(Self {
            keys: keys.into(),
            ..Self::default()
        });
        let this = issuer.clone();
        let url = serve(async move |_: Request| {
            this.fetches.fetch_add(1, Ordering::SeqCst);
            match &*this.keys.lock().unwrap() {
                Value::Null => response::empty(StatusCode::BAD_GATEWAY),
                keys => response::json(StatusCode::OK, json!({"keys": keys}).to_string()),
            }
        });
        (
            issuer,
            JwtVerifier::new("https://id.test", "api", url.await).unwrap(),
        )
    }

    fn publish(&self, keys: Value) {
        *self.keys.lock().unwrap() = keys;
    }

    fn fetches(&self) -> usize {
        self.fetches.load(Ordering::SeqCst)
    }
}

#[tokio::test]
async fn a_good_token_gives_its_caller() {
    let key = Key::new("a");
    let (_, verifier) = Issuer::start(json!([{"kty": "new"}, 7, key.jwk()])).await;
    for changes in [
        json!({"scope": "read write"}),
        json!({"scp": ["read", "write"], "aud": ["x", "api"]}),
    ] {
        let caller = verifier.verify(key.token(changes)).await.unwrap();
        assert_eq!(
            (caller.subject(), caller.issuer()),
            ("ada", Some("https://id.test"))
        );
        assert_eq!(caller.scopes(), ["read", "write"]);
        assert_eq!(caller.claims()["sub"], "ada");
    }
    verifier
        .leeway(Duration::from_secs(600))
        .verify(key.token(json!({"exp": now() - 120})))
        .await
        .unwrap();
}

#[tokio::test]
async fn each_bad_claim_is_named() {
    let key = Key::new("a");
    let (_, verifier) = Issuer::start(json!([key.jwk()])).await;
    for (changes, reason) in [
        (json!({"exp": now() - 61}), "expired"),
        (json!({"exp": null}), "exp claim"),
        (json!({"nbf": now() + 600}), "not valid yet"),
        (json!({"nbf": "99999999999"}), "nbf claim"),
        (json!({"iss": "https://id.test/"}), "another issuer"),
        (json!({"iss": null}), "iss claim"),
        (json!({"aud": "other"}), "another audience"),
        (json!({"aud": null}), "aud claim"),
        (json!({"sub": null}), "no subject"),
        (json!({"cnf": {"jkt": "x"}}), "bound to a key"),
    ] {
        let error = verifier.verify(key.token(changes)).await.unwrap_err();
        assert!(
            error.status() == 401 && error.to_string().contains(reason),
            "{error}"
        );
    }
}

#[tokio::test]
async fn only_the_issuers_public_keys_count() {
    let (key, for_encryption) = (Key::new("a"), Key::new("e"));
    let mut encrypting = for_encryption.jwk();
    encrypting["use"] = "enc".into();
    let mut deriving = for_encryption.jwk();
    deriving["key_ops"] = json!(["deriveKey"]);
    let edwards = Ed25519KeyPair::from_seed_unchecked(&[7; 32]).unwrap();
    let (_, verifier) = Issuer::start(json!([
        key.jwk(),
        encrypting,
        deriving,
        {"kty": "oct", "kid": "h", "k": b64("shared")},
        {"kty": "OKP", "crv": "Ed25519", "x": "AAAA"},
        {"kty": "OKP", "crv": "Ed25519", "x": b64(edwards.public_key())},
    ]))
    .await;
    let shared = ring::hmac::Key::new(ring::hmac::HMAC_SHA256, b"shared");
    for bad in [
        Key::new("a").token(json!({})),
        for_encryption.token(json!({})),
        token(json!({"alg": "none", "kid": "a"}), json!({}), |_| {
            String::new()
        }),
        token(json!({"alg": "HS256", "kid": "h"}), json!({}), |message| {
            b64(ring::hmac::sign(&shared, message))
        }),
        "a.b.c".into(),
    ] {
        assert_eq!(verifier.verify(bad).await.unwrap_err().status(), 401);
    }
    let unnamed = token(json!({"alg": "EdDSA"}), json!({}), |message| {
        b64(edwards.sign(message))
    });
    verifier.verify(unnamed).await.unwrap();
    assert!(JwtVerifier::new("i", "a", "http://id.test/keys").is_err());
}

#[tokio::test]
async fn a_crowd_and_unknown_keys_cause_one_fetch() {
    let (key, unknown) = (Key::new("a"), Key::new("b"));
    let (issuer, verifier) = Issuer::start(json!([key.jwk()])).await;
    let verifier = verifier.cooldown(Duration::from_secs(3600));
    let outcomes = join_all(
        [&key, &unknown]
            .repeat(5)
            .iter()
            .map(|key| verifier.verify(key.token(json!({})))),
    )
    .await;
    assert_eq!(
        outcomes.iter().map(Result::is_ok).collect::<Vec<_>>(),
        [true, false].repeat(5)
    );
    assert_eq!(issuer.fetches(), 1);
}

#[tokio::test]
async fn a_new_key_is_picked_up_and_a_withdrawn_one_dropped() {
    let (old, new) = (Key::new("a"), Key::new("b"));
    let (issuer, verifier) = Issuer::start(json!([old.jwk()])).await;
    let verifier = verifier.cooldown(Duration::ZERO);
    verifier.verify(old.token(json!({}))).await.unwrap();
    issuer.publish(json!([old.jwk(), new.jwk()]));
    verifier.verify(new.token(json!({}))).await.unwrap();
    verifier.verify(old.token(json!({}))).await.unwrap();
    assert_eq!(issuer.fetches(), 2);

    issuer.publish(json!([new.jwk()]));
    let verifier = verifier.refresh_after(Duration::ZERO);
    soon(async {
        while verifier.verify(old.token(json!({}))).await.is_ok() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
}

#[tokio::test]
async fn an_outage_is_not_the_tokens_fault_and_known_keys_outlast_it() {
    let key = Key::new("a");
    let (issuer, verifier) = Issuer::start(Value::Null).await;
    let verifier = verifier
        .cooldown(Duration::ZERO)
        .refresh_after(Duration::ZERO);
    assert!(matches!(
        verifier.verify(key.token(json!({}))).await,
        Err(AuthError::Unavailable(_))
    ));
    issuer.publish(json!([key.jwk()]));
    verifier.verify(key.token(json!({}))).await.unwrap();
    issuer.publish(Value::Null);
    assert!(matches!(
        verifier.verify(Key::new("b").token(json!({}))).await,
        Err(AuthError::Unavailable(_))
    ));
    verifier.verify(key.token(json!({}))).await.unwrap();
}

mod limits {
    use super::*;

    #[tokio::test]
    async fn a_token_has_a_minute_of_leeway_and_its_caller_expires_with_it() {
        let key = Key::new("a");
        let (_, verifier) = Issuer::start(json!([key.jwk()])).await;
        let verify = async |claim: &str, at| verifier.verify(key.token(json!({claim: at}))).await;
        verify("nbf", now() + 60).await.unwrap();
        verify("nbf", now() + 90).await.unwrap_err();
        verify("exp", now() - 61).await.unwrap_err();
        let exp = now() - 30;
        let expiry = verify("exp", exp).await.unwrap().expiry();
        assert_eq!(expiry, Some(UNIX_EPOCH + Duration::from_secs(exp + 60)));
        assert_eq!(verify("exp", u64::MAX).await.unwrap().expiry(), None);
    }

    #[tokio::test]
    async fn the_first_64_keys_of_a_set_of_1_mib_count() {
        let (key, other) = (Key::new("a"), Key::new("b").jwk());
        let verify = async |keys: Vec<Value>| {
            let (_, verifier) = Issuer::start(keys.into()).await;
            let outcome = verifier.verify(key.token(json!({}))).await;
            outcome.map_or_else(|error| error.status().as_u16(), |_| 200)
        };
        for (before, status) in [(63, 200), (64, 401)] {
            let keys = [vec![other.clone(); before], vec![key.jwk()]].concat();
            assert_eq!(verify(keys).await, status);
        }
        let bare = json!({"keys": [key.jwk(), ""]}).to_string().len();
        for (bytes, status) in [(1 << 20, 200), ((1 << 20) + 1, 503)] {
            let padding = "x".repeat(bytes - bare).into();
            assert_eq!(verify(vec![key.jwk(), padding]).await, status);
        }
    }

    #[tokio::test]
    async fn fetches_are_10_seconds_apart() {
        let (clock, key) = (Clock::stop(), Key::new("a"));
        let (issuer, verifier) = Issuer::start(json!([])).await;
        for (seconds, fetches) in [(0, 1), (9, 1), (2, 2)] {
            clock.advance(seconds).await;
            verifier.verify(key.token(json!({}))).await.unwrap_err();
            assert_eq!(issuer.fetches(), fetches);
        }
    }

    #[tokio::test]
    async fn keys_are_fresh_for_10_minutes_and_usable_for_another_hour() {
        let (clock, key) = (Clock::stop(), Key::new("a"));
        let (issuer, verifier) = Issuer::start(json!([key.jwk()])).await;
        for (seconds, fetches, is_admitted) in [
            (0, 1, true),
            (599, 1, true),
            (2, 2, true),
            (3598, 3, true),
            (2, 3, false),
        ] {
            clock.advance(seconds).await;
            let outcome = verifier.verify(key.token(json!({}))).await;
            assert_eq!(outcome.is_ok(), is_admitted);
            soon(async {
                while issuer.fetches() < fetches {
                    clock.advance(0).await;
                }
            })
            .await;
            clock.advance(0).await;
            assert_eq!(issuer.fetches(), fetches);
            issuer.publish(Value::Null);
        }
    }
}
