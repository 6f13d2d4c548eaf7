//! Pages, the stream of changes, and revisions.

use futures_util::TryStreamExt;
use pritunl_api::{Client, Paging};

use crate::routes::problem;
use crate::{rig, web};

#[tokio::test]
async fn what_stays_is_on_exactly_one_page_whatever_comes_and_goes() {
    let rig = rig().await;
    let client = &rig.client;
    for pod in ["a", "b", "c", "d"] {
        let mut upload = web("");
        upload.files.push(upload.files[0].clone());
        upload.files[1].path = "db.md".to_owned();
        upload.files[1].text = upload.files[1].text.replace("web", "db");
        upload.files.iter_mut().for_each(|it| it.text = it.text.replace("count: 2", "count: 0"));
        client.apply(pod, &upload).await.unwrap();
    }
    let (mut names, mut next) = (Vec::new(), Some(Paging::first(3)));
    while let Some(paging) = next {
        let page = client.units(None, &paging).await.unwrap();
        names.extend(page.items.iter().map(|it| format!("{}:{}", it.pod, it.name)));
        next = paging.after(&page);
        let _ = client.delete_pod("a").await;
    }
    assert_eq!(names.join(" "), "a:db a:web b:db b:web c:db c:web d:db d:web shop:web");

    client.scale("shop:web", 5).await.unwrap();
    let first = client.deployments("shop:web", &Paging::first(3)).await.unwrap();
    let second =
        client.deployments("shop:web", &Paging::first(3).after(&first).unwrap()).await.unwrap();
    assert_eq!(second.next, None);
    assert_eq!(
        [first.items, second.items].concat(),
        client.unit("shop:web").await.unwrap().deployments
    );
    let pods = client.pods(&Paging::default()).await.unwrap().items;
    assert_eq!(Vec::from_iter(pods.iter().map(|it| it.tally.total)), [0, 0, 0, 5]);
}

#[tokio::test]
async fn a_watcher_hears_of_its_own_organisation_only() {
    let rig = rig().await;
    let mut updates = rig.client.watch().await.unwrap();
    let first = updates.try_next().await.unwrap().unwrap();
    Client::new(&rig.socket, "rival").apply("theirs", &web("")).await.unwrap();
    rig.client.scale("web", 3).await.unwrap();
    let mut changed = updates.try_filter(|it| std::future::ready(!it.pods.is_empty()));
    let update = changed.try_next().await.unwrap().unwrap();
    assert!(update.revision > first.revision && !update.events.is_empty(), "{update:?}");
    assert_eq!(update.pods, ["shop"]);
}

#[tokio::test]
async fn of_two_writers_with_one_revision_only_one_wins() {
    let rig = rig().await;
    let writer = rig.client.expecting(rig.client.pod("shop").await.unwrap().revision);
    let edited = web("roles: [a]");
    let (a, b) = tokio::join!(writer.apply("shop", &edited), writer.scale("web", 5));
    assert_eq!(problem(if a.is_ok() { b } else { a }).code, "revision_stale");
    assert_eq!(problem(writer.delete_pod("shop").await).code, "revision_stale");
    assert_eq!(
        problem(rig.client.expecting(0).apply("shop", &edited).await).code,
        "revision_stale"
    );
    rig.client.expecting(0).apply("blog", &edited).await.unwrap();
}
