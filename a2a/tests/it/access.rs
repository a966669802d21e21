//! Callers, tenants, extensions and middleware.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tieline_a2a::http::{Auth, Caller, Secret};
use tieline_a2a::types::{AgentExtension, ListTasksRequest, TaskPushNotificationConfig};
use tieline_a2a::{
    AgentSkill, Client, Direction, Error, ErrorKind, Message, Next, Outcome, Reason, Request,
    Router, Server, Task,
};

use crate::support::*;

/// Each token names its caller.
fn by_name() -> Auth {
    Auth::bearer(async |token: Secret| Ok(Caller::new(token.expose())))
}

#[tokio::test]
async fn a_task_exists_only_for_its_caller_and_tenant() {
    let agent = async |message: Message, task: Task| match message.reference_task_ids.first() {
        Some(id) => task.lookup(id).await.map(|_| Outcome::Completed),
        None => script(message, task).await,
    };
    let server = start(
        Server::new(card(), agent)
            .auth(by_name())
            .push(local_push()),
    )
    .await;
    let owners = on_bindings(
        Client::builder().bearer("alice").tenant("north pole"),
        &server,
    )
    .await;
    let task = task_of(&owners[0], Message::user("ask").context_id("shared")).await;
    let strangers = [
        Client::builder().bearer("bob").tenant("north pole"),
        Client::builder().bearer("alice").tenant("south"),
        Client::builder().bearer("alice"),
    ];
    for settings in strangers {
        for client in on_bindings(settings, &server).await {
            let webhook = TaskPushNotificationConfig::new("http://localhost/");
            let refusals = [
                reason(client.get_task(&task.id).await),
                reason(client.cancel(&task.id).await),
                reason(client.subscribe(&task.id).await),
                reason(client.send(task.answer("mine")).await),
                reason(client.create_webhook(&task.id, webhook).await),
                reason(client.list_webhooks(&task.id).await),
                reason(client.delete_webhook(&task.id, "x").await),
            ];
            assert_eq!(refusals, [Some(Reason::TaskNotFound); 7]);
            let listed = client
                .list_tasks(ListTasksRequest::new().context_id("shared"))
                .await;
            assert_eq!(listed.unwrap().total_size, 0);
            let referring = Message::user("x").reference_task_ids([task.id.clone()]);
            assert_eq!(
                task_of(&client, referring).await.text(),
                "there is no such task"
            );
        }
    }
    for owner in owners {
        assert_eq!(owner.get_task(&task.id).await.unwrap(), task);
    }
}

#[tokio::test]
async fn only_the_public_card_is_read_without_credentials() {
    let extended = card().skill(AgentSkill::new("secret", "Secret", "For members"));
    for auth in [by_name(), by_name().optional()] {
        let is_optional = auth.is_optional();
        let server = start(server().auth(auth).extended_card(extended.clone())).await;
        for client in on_all(Client::builder(), &server).await {
            assert!(client.card().security_schemes.contains_key("bearer"));
            assert_eq!(client.send("hi").await.is_ok(), is_optional);
            assert!(client.extended_card().await.is_err());
        }
        let (status, headers, _) = raw(
            "GET",
            &format!("{}extendedAgentCard", server.url()),
            &[CURRENT],
            "",
        )
        .await;
        assert!(status == 401 && headers.contains_key("www-authenticate"));
        for client in on_all(Client::builder().bearer("alice"), &server).await {
            assert_eq!(client.extended_card().await.unwrap().skills[0].id, "secret");
        }
    }
}

#[tokio::test]
async fn listed_tenants_have_cards_and_others_are_refused() {
    let agent =
        async |_: Message, task: Task| Ok(Outcome::completed_with(task.tenant().unwrap_or("none")));
    let server = start(Server::new(card(), agent).tenants(["north"])).await;
    let client = Client::connect(format!("{}north", server.url()))
        .await
        .unwrap();
    assert_eq!(client.run("who").await.unwrap().text(), "north");
    assert!(
        Client::connect(format!("{}south", server.url()))
            .await
            .is_err()
    );
    for client in on_bindings(Client::builder().tenant("south"), &server).await {
        assert!(
            client
                .send("who")
                .await
                .unwrap_err()
                .message()
                .contains("`tenant`")
        );
    }
}

#[tokio::test]
async fn extensions_are_required_activated_and_echoed() {
    let card = card()
        .extension(AgentExtension::new("urn:a").required(true))
        .extension(AgentExtension::new("urn:b"));
    let agent = async |_: Message, task: Task| {
        Ok(Outcome::completed_with(task.is_active("urn:b").to_string()))
    };
    let server = start(Server::new(card, agent)).await;
    for client in on_all(Client::builder(), &server).await {
        assert_eq!(
            reason(client.send("hi").await),
            Some(Reason::ExtensionSupportRequired)
        );
        assert_eq!(
            client.with_extension("urn:c").unwrap_err().kind(),
            ErrorKind::Unsupported
        );
        let client = client.with_extension("urn:a").unwrap();
        assert_eq!(client.run("hi").await.unwrap().text(), "false");
        assert_eq!(
            client
                .with_extension("urn:b")
                .unwrap()
                .run("hi")
                .await
                .unwrap()
                .text(),
            "true"
        );
    }
    let asked = [CURRENT, ("a2a-extensions", "urn:c, urn:b")];
    let (_, headers, _) = raw("GET", &format!("{}tasks", server.url()), &asked, "").await;
    assert_eq!(headers["a2a-extensions"], "urn:b");
}

#[tokio::test]
async fn middleware_sees_one_model_on_every_binding() {
    let guard = async |request: Request, next: Next| {
        let params: Value = request.params.peek()?;
        match request.method == "SendMessage" && params["message"]["role"] == "ROLE_USER" {
            true => Err(Error::invalid_params("not today")),
            false => next.run(request).await,
        }
    };
    let server = start(server().middleware(guard)).await;
    for client in on_all(Client::builder(), &server).await {
        assert_eq!(
            client.send("hi").await.unwrap_err().message(),
            "Invalid params: not today"
        );
        assert_eq!(client.run("hi").await.unwrap().text(), "hi");
    }
}

#[tokio::test]
async fn extension_methods_headers_and_taps_work() {
    let frames = Arc::new(Mutex::new(Vec::new()));
    let tap = |side: &'static str| {
        let frames = frames.clone();
        move |direction: Direction, frame: &str| {
            frames
                .lock()
                .unwrap()
                .push((side, direction, frame.to_owned()))
        }
    };
    let agent = async |_: Message, task: Task| {
        Ok(Outcome::completed_with(
            task.http().unwrap().header("x-note").unwrap(),
        ))
    };
    let methods = Router::new().method("example/add", async |(a, b): (i64, i64)| a + b);
    let server = start(
        Server::new(card(), agent)
            .methods(methods)
            .tap(tap("server")),
    )
    .await;
    let client = Client::builder()
        .tap(tap("client"))
        .connect(server.url())
        .await
        .unwrap();
    assert_eq!(
        client
            .call::<i64>("example/add", json!([1, 2]))
            .await
            .unwrap(),
        3
    );
    assert_eq!(
        client
            .with_header("x-note", "hello")
            .unwrap()
            .run("hi")
            .await
            .unwrap()
            .text(),
        "hello"
    );

    let frames = frames.lock().unwrap();
    let seen = |side, direction| {
        frames
            .iter()
            .filter(move |it| (it.0, it.1) == (side, direction))
            .map(|it| &it.2)
    };
    assert_eq!(seen("server", Direction::Sent).count(), 3);
    assert!(seen("server", Direction::Sent).eq(seen("client", Direction::Received)));
    assert!(seen("client", Direction::Sent).eq(seen("server", Direction::Received)));
}
