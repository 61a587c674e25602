use super::*;

const SECOND: Duration = Duration::from_secs(1);
const BUDGET: WakeBudget = WakeBudget { burst: 1, refill: Some(Duration::from_secs(60)), per_day: None };

fn get_sender(text: &str) -> SenderId {
    if matches!(text, "two" | "exit") { "b" } else { "a" }.into()
}

/// Renders the due sources. Returns the step's deliveries, and whether it has a delay notice.
fn run_step(mailbox: &mut Mailbox<&'static str>, now: Instant) -> (Vec<Delivery>, bool) {
    for text in mailbox.take_due_sources(now) {
        mailbox.add_delivery(Delivery::new(text.into(), Urgency::Credit).with_sender(get_sender(text)));
    }
    let (deliveries, delay_notice) = mailbox.begin_step();
    (deliveries, delay_notice.is_some())
}

/// Runs a turn that logs its messages. Returns their texts, and whether it had a delay notice.
fn run_turn(mailbox: &mut Mailbox<&'static str>, now: Instant) -> (Vec<String>, bool) {
    mailbox.set_busy(true, now);
    let (deliveries, has_delay_notice) = run_step(mailbox, now);
    let texts = mailbox
        .remove_deliveries(|delivery| deliveries.contains(delivery))
        .into_iter()
        .map(|logged| logged.text)
        .collect();
    mailbox.handle_turn_end(&TurnEnd::Completed, now);
    mailbox.set_busy(false, now);
    (texts, has_delay_notice)
}

fn create_mailbox_without_credit(now: Instant) -> Mailbox<&'static str> {
    let mut mailbox = Mailbox::new(false, now);
    mailbox.mark_pending("a".into(), "first", Urgency::Credit, false);
    assert_eq!(mailbox.decide_wake(BUDGET, now), WakeDecision::Wake);
    assert_eq!(run_turn(&mut mailbox, now), (vec!["first".into()], false));
    mailbox
}

#[test]
fn one_placeholder_is_sent_for_all_senders() {
    let now = Instant::now();
    let mut mailbox = Mailbox::new(false, now);
    mailbox.mark_pending("a".into(), "one", Urgency::Now, false);
    assert_eq!(mailbox.decide_wake(BUDGET, now), WakeDecision::Wake);
    mailbox.mark_pending("b".into(), "two", Urgency::Now, false);
    assert_eq!(mailbox.decide_wake(BUDGET, now), WakeDecision::Idle);
    assert_eq!(run_turn(&mut mailbox, now).0, ["one", "two"]);
}

#[test]
fn a_rate_limited_agent_is_woken_when_a_credit_is_refilled() {
    let now = Instant::now();
    let mut mailbox = create_mailbox_without_credit(now);
    mailbox.mark_pending("a".into(), "second", Urgency::Credit, false);
    assert_eq!(mailbox.decide_wake(BUDGET, now), WakeDecision::RecheckAt(now + SECOND * 60));
    assert_eq!(mailbox.decide_wake(BUDGET, now + SECOND * 60), WakeDecision::Wake);
    assert_eq!(run_turn(&mut mailbox, now), (vec!["second".into()], true));
}

#[test]
fn a_message_that_another_turn_received_causes_no_wake() {
    let now = Instant::now();
    let mut mailbox = create_mailbox_without_credit(now);
    mailbox.mark_pending("a".into(), "second", Urgency::Credit, false);
    assert_ne!(mailbox.decide_wake(BUDGET, now), WakeDecision::Wake);
    assert_eq!(run_turn(&mut mailbox, now), (vec!["second".into()], false));
    assert_eq!(mailbox.decide_wake(BUDGET, now + SECOND * 60), WakeDecision::Idle);
}

#[test]
fn an_urgent_message_needs_no_credit_and_a_passive_one_never_wakes() {
    let now = Instant::now();
    let mut mailbox = create_mailbox_without_credit(now);
    mailbox.mark_pending("a".into(), "status", Urgency::Passive, false);
    assert_eq!(mailbox.decide_wake(BUDGET, now + SECOND * 600), WakeDecision::Idle);
    mailbox.mark_pending("b".into(), "exit", Urgency::Now, false);
    assert_eq!(mailbox.decide_wake(BUDGET, now), WakeDecision::Wake);
    assert_eq!(run_turn(&mut mailbox, now).0, ["status", "exit"]);
}

#[test]
fn a_user_message_restores_credit() {
    let now = Instant::now();
    let mut mailbox = create_mailbox_without_credit(now);
    mailbox.handle_user_message(now);
    mailbox.mark_pending("a".into(), "second", Urgency::Credit, false);
    assert_eq!(mailbox.decide_wake(BUDGET, now), WakeDecision::Wake);
}

#[test]
fn a_message_that_was_not_logged_is_retried_with_backoff_before_the_senders_next() {
    let now = Instant::now();
    let mut mailbox = Mailbox::new(false, now);
    mailbox.mark_pending("a".into(), "first", Urgency::Credit, false);
    let mut time = now;
    for delay_seconds in [1, 4, 16] {
        assert_eq!(mailbox.decide_wake(BUDGET, time), WakeDecision::Wake);
        mailbox.set_busy(true, time);
        assert_eq!(run_step(&mut mailbox, now).0.len(), 1);
        mailbox.mark_pending("a".into(), "second", Urgency::Credit, false);
        mailbox.set_busy(false, time);
        assert_eq!(mailbox.decide_wake(BUDGET, time), WakeDecision::RecheckAt(time + SECOND * delay_seconds));
        time += SECOND * delay_seconds;
    }
    assert_eq!(run_turn(&mut mailbox, time).0, ["first"]);
    assert_eq!(run_turn(&mut mailbox, time).0, ["second"]);
}

#[test]
fn a_withdrawn_message_causes_no_wake() {
    let now = Instant::now();
    let mut mailbox = Mailbox::new(true, now);
    mailbox.mark_pending("a".into(), "first", Urgency::Now, false);
    mailbox.withdraw_messages(&"a".into());
    mailbox.set_busy(false, now);
    assert_eq!(mailbox.decide_wake(BUDGET, now), WakeDecision::Idle);
}

#[test]
fn the_stop_button_delays_even_an_urgent_wake_until_a_user_message() {
    let now = Instant::now();
    let mut mailbox = Mailbox::new(true, now);
    mailbox.mark_pending("b".into(), "exit", Urgency::Now, false);
    mailbox.handle_turn_end(&TurnEnd::Stopped, now);
    mailbox.set_busy(false, now);
    assert_eq!(mailbox.decide_wake(BUDGET, now), WakeDecision::RecheckAt(now + STOP_COOLDOWN));
    mailbox.handle_user_message(now);
    assert_eq!(mailbox.decide_wake(BUDGET, now), WakeDecision::Wake);
}

#[test]
fn after_a_failed_turn_sources_are_not_rendered_until_the_model_responds() {
    let (now, failed) = (Instant::now(), TurnEnd::Failed { error: "outage".into() });
    let mut mailbox = Mailbox::new(true, now);
    mailbox.mark_pending("a".into(), "first", Urgency::Credit, false);
    run_step(&mut mailbox, now);
    mailbox.remove_deliveries(|_| true);
    mailbox.handle_turn_end(&failed, now);
    mailbox.mark_pending("a".into(), "second", Urgency::Credit, false);
    assert_eq!([run_step(&mut mailbox, now).0.len(), run_step(&mut mailbox, now).0.len()], [0, 1]);
}

#[test]
fn an_archived_session_holds_its_messages_without_a_timer_or_a_spent_credit() {
    let now = Instant::now();
    let mut mailbox = Mailbox::new(false, now);
    mailbox.is_archived = true;
    assert!(!mailbox.is_holding_wake());
    mailbox.mark_pending("a".into(), "first", Urgency::Credit, false);
    assert_eq!(mailbox.decide_wake(BUDGET, now), WakeDecision::Idle);
    assert_eq!(mailbox.get_delay(BUDGET, now), Some((DelayReason::Archived, None)));
    assert!(mailbox.is_holding_wake());
    mailbox.is_archived = false;
    assert_eq!(mailbox.decide_wake(BUDGET, now), WakeDecision::Wake);
    assert_eq!(run_turn(&mut mailbox, now).0, ["first"]);
}

#[test]
fn messages_that_were_made_passive_join_the_next_turn_without_a_wake() {
    let now = Instant::now();
    let mut mailbox = Mailbox::new(false, now);
    mailbox.add_delivery(Delivery::new("rendered".into(), Urgency::Now));
    mailbox.mark_pending("a".into(), "first", Urgency::Now, false);
    assert_eq!([mailbox.make_passive(), mailbox.make_passive()], [true, false]);
    assert_eq!(mailbox.decide_wake(BUDGET, now), WakeDecision::Idle);
    assert_eq!(run_turn(&mut mailbox, now).0, ["rendered", "first"]);
}

#[test]
fn a_removed_message_is_not_added_again() {
    let now = Instant::now();
    let (mut mailbox, delivery) = (Mailbox::new(false, now), Delivery::new("once".into(), Urgency::Now));
    for expected in [1, 0] {
        mailbox.add_delivery(delivery.clone());
        mailbox.add_delivery(delivery.clone());
        assert_eq!(run_turn(&mut mailbox, now).0.len(), expected);
    }
}

/// The wake times, in seconds, of a day with a line every 61 s. `on_turn` runs in each turn.
fn simulate_day(is_duplicate: bool, on_turn: fn(&mut Mailbox<&'static str>, Instant)) -> Vec<u32> {
    let start = Instant::now();
    let mut mailbox = Mailbox::new(false, start);
    let is_woken = |second: &u32| {
        let now = start + SECOND * *second;
        if second.is_multiple_of(61) {
            mailbox.mark_pending("a".into(), "line", Urgency::Credit, is_duplicate && *second > 0);
        }
        let is_woken = mailbox.decide_wake(WakeBudget::default(), now) == WakeDecision::Wake;
        if is_woken {
            run_step(&mut mailbox, now);
            on_turn(&mut mailbox, now);
            run_turn(&mut mailbox, now);
        }
        is_woken
    };
    (0..86_400).filter(is_woken).collect()
}

#[test]
fn the_same_line_every_61_seconds_costs_at_most_40_wakes_a_day() {
    let wakes = simulate_day(true, |_, _| {});
    assert!((30..=40).contains(&wakes.len()), "{wakes:?}");
    assert!(wakes.windows(2).all(|pair| pair[1] - pair[0] <= 3600));
}

#[test]
fn a_different_line_a_tool_call_or_the_user_prevents_backoff_and_then_the_day_is_capped() {
    let different = simulate_day(false, |_, _| {});
    assert!(different[..200].iter().copied().eq((0..200).map(|line| line * 61)));
    assert!(different[199..].windows(2).all(|pair| pair[1] - pair[0] == 3600) && different.len() == 220);
    assert_eq!(simulate_day(true, |mailbox, _| mailbox.throttle.handle_tool_call()), different);
    assert!(simulate_day(true, Mailbox::handle_user_message).into_iter().eq((0..86_400).step_by(61)));
}

#[test]
fn the_daily_limit_holds_back_only_the_senders_that_spent_it() {
    let (budget, mut now) = (WakeBudget { per_day: Some(40), ..BUDGET }, Instant::now());
    let mut mailbox = Mailbox::new(false, now);
    let mut try_wake = |text| {
        now += SECOND * 61;
        mailbox.mark_pending(get_sender(text), text, Urgency::Credit, false);
        mailbox.decide_wake(budget, now) == WakeDecision::Wake && !run_turn(&mut mailbox, now).0.is_empty()
    };
    assert!((0..5).all(|_| try_wake("two")));
    assert_eq!((0..45).filter(|_| try_wake("noise")).count(), 35);
    assert_eq!(["two", "noise", "two", "two"].map(try_wake), [true, false, true, false]);
}
