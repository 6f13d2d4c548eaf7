//! The host's end, against a scripted guest that breaks the rules.

use pritunl_agent::protocol::{
    CHUNK_WINDOW, GuestMessage, HostMessage, LogBatch, MAX_MESSAGE, decode_from_host,
};
use pritunl_agent::{
    Agent, Assignment, Boot, Event, Events, ExecEvent, ExecRequest, ProtocolError, Status,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};

use crate::protocol::frame;
use crate::view;

fn assignment(generation: u64) -> Assignment {
    Assignment::new(generation, "commit", Vec::new(), view(generation))
}

fn attach() -> (Agent, Events, DuplexStream) {
    let (host, guest) = duplex(4096);
    let (agent, events) = Agent::attach(host, Boot::new("guest"), assignment(1));
    (agent, events, guest)
}

async fn receive(guest: &mut DuplexStream) -> HostMessage {
    let mut bytes = Vec::new();
    loop {
        bytes.push(guest.read_u8().await.unwrap());
        if let Some((message, _)) = decode_from_host(&bytes).unwrap() {
            return message;
        }
    }
}

async fn last_event(mut events: Events) -> Result<Event, ProtocolError> {
    let mut last = None;
    while let Some(event) = events.next().await {
        last = Some(event);
    }
    last.unwrap()
}

#[tokio::test]
async fn the_latest_assignment_wins_and_precedes_later_commands() {
    let (agent, events, mut guest) = attach();
    (2..10).for_each(|generation| agent.assign(assignment(generation)));
    let command = agent.exec(ExecRequest::new(vec!["true".into()]));
    assert!(matches!(receive(&mut guest).await, HostMessage::Attach(..)));
    assert_eq!(receive(&mut guest).await, HostMessage::Assign(Box::new(assignment(9))));
    assert!(matches!(receive(&mut guest).await, HostMessage::Exec(..)));

    drop((agent, events, command));
    guest.read_to_end(&mut Vec::new()).await.unwrap();
}

#[tokio::test]
async fn a_flood_of_statuses_keeps_only_the_newest() {
    let (_agent, mut events, mut guest) = attach();
    let mut status = Status::new();
    for settled in 1..=1000 {
        status.settled = settled;
        guest.write_all(&frame(&GuestMessage::Status(status.clone()))).await.unwrap();
    }
    drop(guest);
    let mut seen = Vec::new();
    while let Some(event) = events.next().await {
        seen.push(event.unwrap());
    }
    assert!(seen.len() < 100, "{} statuses were kept", seen.len());
    assert_eq!(seen.last(), Some(&Event::Status(status)));
}

#[tokio::test]
async fn overrunning_a_window_ends_the_connection() {
    let mut batch = LogBatch::default();
    batch.push("flood", &[b'x'; 50_000]);
    for (message, enough) in [
        (GuestMessage::Logs(batch), 200),
        (GuestMessage::Stdout(1, vec![0; 4096]), 4 * CHUNK_WINDOW),
    ] {
        let (agent, events, mut guest) = attach();
        let _command = agent.exec(ExecRequest::new(vec!["yes".into()]));
        assert!(guest.write_all(&frame(&message).repeat(enough)).await.is_err());
        assert!(matches!(last_event(events).await, Err(ProtocolError::Violation(_))));
    }
}

#[tokio::test]
async fn commands_end_when_the_guest_goes() {
    let (agent, mut events, guest) = attach();
    let before = agent.exec(ExecRequest::new(vec!["cat".into()]));
    drop(guest);
    assert!(events.next().await.is_none());
    for (mut input, mut output) in [before, agent.exec(ExecRequest::new(vec!["cat".into()]))] {
        assert!(input.write(b"hello").await.is_err());
        assert_eq!(output.next().await, None);
    }
}

#[tokio::test]
async fn an_oversized_command_fails_alone() {
    let (agent, _events, mut guest) = attach();
    let (_input, mut output) = agent.exec(ExecRequest::new(vec!["x".repeat(MAX_MESSAGE)]));
    agent.stop();
    assert!(matches!(output.next().await, Some(ExecEvent::Stderr(_))));
    assert_eq!(output.next().await, Some(ExecEvent::Exited(126)));
    receive(&mut guest).await;
    assert_eq!(receive(&mut guest).await, HostMessage::Stop);
}
