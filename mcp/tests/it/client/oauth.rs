use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::future::try_join_all;
use serde_json::json;
use tieline_http::{ClientOptions, Redirects, Response, Url};
use tieline_mcp::client::oauth::{Attempt, FileStore, Loopback, OAuth, OAuthError, SignIn};
use tieline_mcp::{Client, Limits, Result, async_trait};

use super::http::modern;
use super::site::{Seen, Site, json, status, with};

/// A server and its issuer. Only the token numbered by the counter is valid.
async fn guarded() -> (Site, Arc<AtomicUsize>) {
    guarded_but(|_| None).await
}

/// The same, but for what `special` answers.
async fn guarded_but(special: fn(&Seen) -> Option<Response>) -> (Site, Arc<AtomicUsize>) {
    let valid = Arc::new(AtomicUsize::new(0));
    let number = valid.clone();
    let site = Site::new(move |seen| {
        if let Some(response) = special(seen) {
            return response;
        }
        let (origin, form) = (&seen.origin, seen.form());
        let issuer = format!("{origin}/org/");
        let token = format!("Bearer access-{}", number.load(Ordering::SeqCst));
        match &*seen.what {
            "GET /.well-known/oauth-protected-resource" => {
                json(200, json!({ "resource": origin, "authorization_servers": [issuer], "scopes_supported": ["read"] }))
            }
            "GET /.well-known/oauth-authorization-server/org" => json(200, json!({
                "issuer": issuer,
                "authorization_endpoint": format!("{origin}/authorize"),
                "token_endpoint": format!("{origin}/token"),
                "registration_endpoint": format!("{origin}/register"),
                "code_challenge_methods_supported": ["S256"],
            })),
            "POST /register" => json(201, json!({ "client_id": "c1" })),
            "GET /authorize" => {
                let outcome = if form["scope"].contains("admin") { "error=access_denied" } else { "code=c0de" };
                with(status(302), "location", &format!("{}?{outcome}&state={}", form["redirect_uri"], form["state"]))
            }
            "POST /token" => {
                number.store(seen.nth, Ordering::SeqCst);
                json(200, json!({ "access_token": format!("access-{}", seen.nth), "refresh_token": format!("refresh-{}", seen.nth) }))
            }
            _ if seen.header("authorization") != Some(&token) => with(status(401), "www-authenticate", "Bearer"),
            "tools/call" if seen.body["params"]["name"] == "wipe" => {
                with(status(403), "www-authenticate", r#"Bearer error="insufficient_scope", scope="admin""#)
            }
            _ => modern(seen),
        }
    })
    .await;
    (site, valid)
}

/// A person whose browser follows the redirect after `delay`.
fn person(delay: Duration) -> OAuth {
    OAuth::sign_in(Loopback::new(async move |url: Url| {
        tokio::time::sleep(delay).await;
        let browser = ClientOptions::new().redirects(Redirects::Any).build()?;
        browser
            .send(browser.get(url))
            .await?
            .error_for_status()
            .await?;
        Ok(())
    }))
}

#[tokio::test]
async fn identifiers_keep_their_spelling_and_concurrent_calls_share_one_refresh() {
    let (site, valid) = guarded().await;
    let client = Client::builder()
        .oauth(person(Duration::ZERO))
        .connect(&site.url)
        .await
        .unwrap();
    client.list_tools().await.unwrap();
    valid.store(99, Ordering::SeqCst);
    try_join_all((0..16).map(|_| client.call_tool("a", ())))
        .await
        .unwrap();

    let forms: Vec<_> = [site.seen("GET /authorize"), site.seen("POST /token")]
        .concat()
        .iter()
        .map(|it| it.form())
        .collect();
    assert_eq!(forms.len(), 3);
    assert!(
        forms.iter().all(|form| form["resource"] == site.url),
        "{forms:?}"
    );
    assert_eq!(forms[2]["refresh_token"], "refresh-0");
}

#[tokio::test]
async fn the_resource_can_be_left_out_of_a_refresh() {
    let (site, valid) = guarded().await;
    let oauth = person(Duration::ZERO).omit_resource_on_refresh();
    let client = Client::builder()
        .oauth(oauth)
        .connect(&site.url)
        .await
        .unwrap();
    valid.store(99, Ordering::SeqCst);
    client.ping().await.unwrap();
    let has_resource = site
        .seen("POST /token")
        .iter()
        .map(|it| it.form().contains_key("resource"))
        .collect::<Vec<_>>();
    assert_eq!(has_resource, [true, false]);
}

#[tokio::test]
async fn a_stored_token_spares_the_next_client_a_sign_in() {
    let ((site, _), folder) = (guarded().await, tempfile::tempdir().unwrap());
    for _ in 0..2 {
        let builder =
            Client::builder().oauth(person(Duration::ZERO).store(FileStore::new(folder.path())));
        let client = builder.connect(&site.url).await.unwrap();
        assert!(!format!("{builder:?} {client:?}").contains("access-"));
    }
    assert_eq!(
        (
            site.seen("GET /authorize").len(),
            site.seen("POST /register").len()
        ),
        (1, 1)
    );
    #[cfg(unix)]
    for file in folder
        .path()
        .read_dir()
        .unwrap()
        .map(|file| file.unwrap().metadata().unwrap())
    {
        use std::os::unix::fs::PermissionsExt;
        assert!(file.len() == 0 || file.permissions().mode() & 0o077 == 0);
    }
}

#[tokio::test]
async fn a_refused_step_up_fails_that_call_alone_and_the_persons_time_does_not_count() {
    let (site, _) = guarded().await;
    let limits = Limits::default().call_timeout(Some(Duration::from_secs(3)));
    let builder = Client::builder()
        .limits(limits)
        .oauth(person(Duration::from_millis(3200)));
    let client = builder.connect(&site.url).await.unwrap();
    let error = client.call_tool("wipe", ()).await.unwrap_err();
    assert_eq!(
        error.cause::<OAuthError>().and_then(OAuthError::code),
        Some("access_denied"),
        "{error}"
    );
    assert_eq!(site.seen("GET /authorize")[1].form()["scope"], "read admin");
    client.call_tool("a", ()).timeout(None).await.unwrap();
}

async fn signed_in(site: &Site) -> Result<Client> {
    Client::builder()
        .oauth(person(Duration::ZERO))
        .connect(&site.url)
        .await
}

#[tokio::test]
async fn what_was_cached_goes_with_the_token() {
    let (site, valid) = guarded_but(|seen| match (&*seen.what, seen.nth) {
        ("prompts/list", _) => Some(seen.reply(json!({ "prompts": [], "ttlMs": 600_000 }))),
        ("tools/call", 0) => {
            let challenge = r#"Bearer error="insufficient_scope", scope="write""#;
            Some(with(status(403), "www-authenticate", challenge))
        }
        _ => None,
    })
    .await;
    let client = signed_in(&site).await.unwrap();
    let lists = async || {
        client.list_prompts().await.unwrap();
        site.seen("prompts/list").len()
    };
    assert_eq!([lists().await, lists().await], [1, 1]);
    client.call_tool("steps-up", ()).await.unwrap();
    assert_eq!([lists().await, lists().await], [2, 2]);
    valid.store(99, Ordering::SeqCst);
    client.ping().await.unwrap();
    assert_eq!(lists().await, 3);
}

#[tokio::test]
async fn a_refresh_token_outlasts_a_busy_endpoint_and_an_empty_successor() {
    let (site, valid) = guarded_but(|seen| match (&*seen.what, seen.nth) {
        ("POST /token", 1) => Some(json(429, json!({ "error": "too_many_requests" }))),
        ("POST /token", 2) => Some(json(500, json!({ "error": "internal_error" }))),
        ("POST /token", 3) => Some(json(
            200,
            json!({ "access_token": "access-99", "refresh_token": "" }),
        )),
        _ => None,
    })
    .await;
    let client = signed_in(&site).await.unwrap();
    valid.store(99, Ordering::SeqCst);
    for _ in 0..2 {
        client.ping().await.unwrap_err();
    }
    client.ping().await.unwrap();
    valid.store(98, Ordering::SeqCst);
    client.ping().await.unwrap();
    assert_eq!(
        site.seen("POST /token")[4].form()["refresh_token"],
        "refresh-0"
    );
    assert_eq!(site.seen("GET /authorize").len(), 1);
}

#[tokio::test]
async fn a_refresh_that_is_refused_in_any_form_leads_to_a_sign_in() {
    let (site, valid) = guarded_but(|seen| match (&*seen.what, seen.nth) {
        ("POST /token", 1) => Some(json(400, json!({ "error": "invalid_grant" }))),
        ("POST /token", 3) => Some(json(200, json!({ "error": "bad_refresh_token" }))),
        ("POST /token", 5) => Some(status(400)),
        _ => None,
    })
    .await;
    let client = signed_in(&site).await.unwrap();
    for sign_ins in 2..=4 {
        valid.store(99, Ordering::SeqCst);
        client.ping().await.unwrap();
        assert_eq!(site.seen("GET /authorize").len(), sign_ins);
    }
}

#[tokio::test]
async fn a_redirect_without_https_is_refused_before_it_is_registered() {
    struct Plain;

    #[async_trait]
    impl SignIn for Plain {
        async fn sign_in(&self, attempt: &mut Attempt<'_>) -> Result<Url> {
            attempt.url("http://app.example/callback").await
        }
    }

    let (site, _) = guarded().await;
    let builder = Client::builder().oauth(OAuth::sign_in(Plain));
    let error = builder.connect(&site.url).await.unwrap_err();
    assert!(error.message().contains("needs HTTPS"), "{error}");
    assert!(site.seen("POST /register").is_empty());
}

#[tokio::test]
async fn a_person_has_ten_minutes() {
    let (site, _) = guarded().await;
    let waited = Arc::new(AtomicUsize::new(0));
    let seconds = waited.clone();
    let absent = Loopback::new(async move |_| {
        tokio::time::pause();
        for pause in [599, 2] {
            tokio::time::sleep(Duration::from_secs(pause as u64)).await;
            seconds.fetch_add(pause, Ordering::SeqCst);
        }
        Ok(())
    });
    let builder = Client::builder().oauth(OAuth::sign_in(absent));
    let error = builder.connect(&site.url).await.unwrap_err();
    assert!(error.message().contains("nobody signed in"), "{error}");
    assert_eq!(waited.load(Ordering::SeqCst), 599);
}
