use std::sync::Arc;

use super::*;
use crate::text::{Line, LineSink, Pattern};
use crate::watch::source::{diff::RunDiff, run_output::RunOutput};

const PODS: &str = "NAME    READY   STATUS    RESTARTS   AGE\n";

fn collect_run(command: &str, filter: &Arc<Filter>, text: &str) -> RunOutput {
    let mut output = RunOutput::new(filter.clone());
    text.lines().for_each(|line| output.push_line(Line::new(line, 0..0)));
    output.compute_fingerprints(CommandHints::new(command));
    output
}

fn list_reported_lines(command: &str, filter: Filter, before: &str, after: &str) -> Vec<String> {
    let filter = Arc::new(filter);
    let (before, after) = (collect_run(command, &filter, before), collect_run(command, &filter, after));
    let fingerprints =
        undo_time_changes((&before.fingerprints, &before.line_keys), (&after.fingerprints, &after.line_keys));
    let diff = RunDiff::new(&before.fingerprints, &fingerprints);
    diff.reported.into_iter().map(|index| after.lines[index].clone()).collect()
}

/// Each `«old→new»` of `template` has the first value in one run, and the second in the next.
fn has_change(command: &str, filter: Filter, template: &str) -> bool {
    let expand = |side: usize| {
        let select = |(index, part): (usize, &'_ str)| part.split('→').nth(index % 2 * side).unwrap().to_owned();
        template.split(['«', '»']).enumerate().map(select).collect::<String>()
    };
    !list_reported_lines(command, filter, &expand(0), &expand(1)).is_empty()
}

fn list_misjudged<'a>(expects_change: bool, templates: &[&'a str]) -> Vec<&'a str> {
    let is_misjudged = |template: &&str| {
        has_change("./status", Filter::default(), &template.replace("PODS\n", PODS)) != expects_change
    };
    templates.iter().copied().filter(is_misjudged).collect()
}

#[test]
fn an_age_or_a_timestamp_alone_is_no_change() {
    let templates = [
        "PODS\nweb-1   1/1     Running   0          «119s→2m»\ndb-0    1/1     Running   0          «179m→3h»",
        "NAME    RESTARTS      « →»AGE\nweb-1   3 («4m59s→5m» ago)   «2d23h→3d»",
        "NAME   AGE«  →»   IP         NOMINATED NODE\nweb    «9m59s→10m»   10.0.0.1   <none>",
        "NAME READY STATUS AGE\nweb 1/1 Running «5m→6m»",
        "NAME   COMPLETIONS   DURATION   AGE\njob    0/1           «5s→9s»         «5s→9s»",
        "LAST SEEN   TYPE      REASON\n«5m→6m»          Warning   BackOff",
        "web-1   0/1   CrashLoopBackOff   3 («5m→6m» ago)   «59m→60m»   10.0.0.1   node-1",
        "node-1   Ready   control-plane   «5d→6d»   v1.35.0",
        "web-1 Running «5m→6m»",
        "Type     Reason   Age                From\nWarning  BackOff  «2m→3m» (x5 over «10m→11m»)   kubelet",
        "ID    CREATED   STATUS\nab12  «59 minutes→About an hour» ago   Up «59 minutes→About an hour» (healthy)",
        "Up «Less than a second→3 minutes»",
        "db   Exited (1) «About a minute→2 minutes» ago",
        "STATUS  TITLE  ID   ELAPSED  AGE\n*       Fix    123  «59s    →1m10s  »  «less than a minute→about 1 minute» ago",
        "in_progress\t\tFix\tCI\tmain\tpush\t123\t«59s→1m10s»\t2027-01-08T10:00:00Z",
        "    PID     ELAPSED CMD\n   1234 «      59:59→   01:00:01» node app.js\n      1 «   23:59:59→ 1-00:00:01» init",
        "  PID ELAPSED\n 1234 «     99→    101»",
        " 1234       «05:03→05:13» node",
        "● web.service\n   Active: active (running) since Fri 2027-01-08 10:00:00 UTC; «59min→1h 1min» ago\n\
         Jan 08 10:00:00 host web[1]: started",
        "web   RUNNING   pid 12, uptime «23:59:59→1 day, 0:00:09»",
        r#"{"state":"ERROR","message":"x","updated_at":"2027-01-08T10:00:«00→10»Z"}"#,
        r#"{"timestamp":«1799402400→1799402410»,"status":"ok","uptime":«99.5→109.5»}"#,
        "[{\n  \"id\": 1,\n  \"updatedAt\": \"2027-01-08T10:00:«01→02»Z\"\n}, {\n  \"id\": 2,\n\
         \x20 \"updatedAt\": \"2027-01-08T10:00:«02→03»Z\"\n}]",
        "NAME  UPDATED                        STATUS\nweb   2027-01-08 10:00:«00→10» +0000 UTC  deployed",
        "web  Completed  2027-01-08 10:00:«00→10»",
        "Fri Jan  8 10:00:«00→10» UTC 2027\nall services are healthy",
        "healthy, checked at 10:00:«00→10»",
        "订单服务 运行中 «刚刚→3分钟前»",
        "部署完成于«59 分钟前→1 小时前»",
        "last heartbeat «9s→2s» ago",
        "NAME   LAST HEARTBEAT   STATE\nweb    «9s→2s» ago           up",
        "订单服务 正常 最后心跳：«9→2»秒前",
        "订单服务 正常 更新时间：2027-01-08 10:00:«00→10»",
        "订单服务 正常 运行时间：«59分钟→1小时»",
        "web   deployed   «23 hours ago→yesterday»",
        "JOBID PARTITION  NAME ST       TIME  NODES NODELIST(REASON)\n  123       gpu train  R    «  59:59→1:00:09»      1 node1",
        "123  gpu train  R  «5:03→5:13»  1 node1",
        r#"{"status":"ok","server_time":"2027-01-08T10:00:«00→10»Z"}"#,
        "┌─────┬────────«→─»┐\n│ name │ uptime«→ » │\n│ web  │ «59s   →10m    » │",
    ];
    assert_eq!(list_misjudged(false, &templates), [""; 0]);
}

#[test]
fn a_real_change_is_reported() {
    let templates = [
        "PODS\nweb-1   1/1     Running   «3→4» (5m ago)   «9m→10m»",
        "PODS\nweb-1   1/1     «Running→Pending»   0          «5m→6m»",
        "PODS\ndb-0    1/1     Running   0          «5d→3s»",
        "web   Up «3 hours→2 seconds»",
        "Active: active (running) since Fri 2027-01-08 «10→11»:00:00 UTC; «59min→1s» ago",
        "NAME    CPU(cores)   MEMORY(bytes)\nweb-1   «500m→501m»         128Mi",
        "NAME    STATUS    CPU    AGE\nweb-1   Running   «50m→51m»    5m",
        "web-1   «5m→6m»   128Mi",
        "web-1   Running   «5m→6m»   128Mi",
        "web-1   Running   «500m→600m»",
        "web-1   Running   «128M→129M»",
        "Memory: «10.1M→10.2M», 3min ago",
        "3/3 passed, took «3s→4s»",
        "Ready in «3s→4s»",
        "api   Ready   «30ms→40ms»",
        "build took «00:00:03→00:00:04»",
        "ENDPOINT   DURATION\n/health    «3s→4s»",
        "set up «3s→4s»",
        "cache-control: max-age=«60s→90s»",
        "uptime: «99.5→99.9»%",
        "web   «22:22→23:23»",
        "device 10:11:«22→23»:33:44:55",
        r#"{"id":«1799402400→1799402410»,"updated_at":"2027-01-08T10:00:00Z"}"#,
        r#"{"state":"done","updated_at":«null→1799402410»}"#,
        r#"{"state":"running","StartedAt":"2027-01-08T«10→11»:00:00Z"}"#,
        "updated_at: 2027-01-08T10:00:00Z\nspec:\n«  →    »replicas: 2",
        // An event has happened again.
        "db   Exited (1) «3 hours→2 seconds» ago",
        "web   «About a minute→2 minutes» ago   Up «40→2» seconds",
        "last backup «23 hours→1 minute» ago",
        "上次失败：«3小时前→刚刚»",
        "Last-Modified: Fri, 08 Jan 2027 «10→11»:00:00 GMT",
        "Name: web\nStart Time:   Fri, 08 Jan 2027 «10→11»:00:00 +0000",
        r#"{"state":"idle","last_run":"2027-01-08T«10→11»:00:00Z"}"#,
        r#"{"name":"nightly","published_at":"2027-01-0«8→9»T10:00:00Z"}"#,
        "任务 备份 完成时间：2027-01-08 «10→11»:00:00",
        "任务 备份完成于2027-01-08 «10→11»:00:00",
        "NAME   STARTED                NODE\nweb    2027-01-08T«10→11»:00:00Z   node-1",
        "-rw-r--r-- 1 app app 1024 Jan  8 10:«00→05» model.bin",
        "replica lag «01→05»:10:00",
        // Other output follows a table.
        "PODS\nweb-1   1/1     Running   0          5m\nlatency «1s→9s»",
        "NAME   STATUS    AGE\nweb    Running   5m\nhealth check «0.1s→9.5s»",
        "NAME   STATUS    AGE\nweb    Running   5m\n\nweb cpu «5m→90m»",
        // The whole output is a time.
        "Fri Jan  8 10:00:«00→10» UTC 2027",
        "«1799402400→1799402410»",
        "«3→4» minutes ago",
        "   «05:03→05:13»",
        "{\n  \"updated_at\": \"2027-01-08T10:00:«00→10»Z\"\n}",
        // A new log line.
        "2027-01-08 10:00:«00→10» connection refused",
        "web-1  | Jan  8 10:00:«00→10» connection refused",
        r#"10.0.0.1 - - [08/Jan/2027:10:00:«00→10» +0000] "GET /" 500"#,
        r#"{"level":50,"time":«1799402400000→1799402410000»,"msg":"refused"}"#,
        "ts=2027-01-08T10:00:«00→10»Z status=refused",
        "web: 2027-01-08 10:00:«00→10» connection refused",
        "ERROR refused at 2027-01-08 10:00:«00→10»",
        "refused at 10:00:«01→03»\nrefused at 10:00:«02→04»",
    ];
    assert_eq!(list_misjudged(true, &templates), [""; 0]);
}

#[test]
fn only_the_changed_row_is_reported_when_ages_and_padding_change_too() {
    let before = "NAME   STATUS    AGE\nweb    Running   5m\ndb     Running   9m";
    let after = "NAME   STATUS             AGE\nweb    Running            6m\ndb     CrashLoopBackOff   10m";
    assert_eq!(list_reported_lines("kubectl", Filter::default(), before, after), ["db     CrashLoopBackOff   10m"]);
}

#[test]
fn the_command_decides_whether_a_single_timestamp_is_a_new_line() {
    assert!(has_change("tail -1 out", Filter::default(), "refused at 10:00:«00→10»"));
    assert!(!has_change("kubectl get pods | tail -1", Filter::default(), "web   1/1   Running   0   «5m→6m»"));
    assert!(!has_change("echo $(date +%T) $(cat state)", Filter::default(), "10:00:«00→10» deploying"));
    assert!(!has_change("date; tail app.log", Filter::default(), "10:00:«00→10»\n09:00:00 started"));
    assert!(has_change("date", Filter::default(), "10:00:«00→10»"));
    assert!(!has_change("echo web is up: $(date +%T)", Filter::default(), "web is up: 10:00:«00→10»"));
    assert!(has_change("stat -c '%n %y' out", Filter::default(), "out 2027-01-08 10:00:«00→10».000000000 +0000"));
    assert!(has_change("date; ls -l", Filter::default(), "-rw-r--r-- 1 app app 1024 Jan  8 10:«00→05» model.bin"));
}

#[test]
fn minutes_in_a_headerless_row_are_millicores_if_the_command_names_cpu() {
    let command = "kubectl get pods --no-headers -o custom-columns=N:.metadata.name,S:.status.phase,C:..requests.cpu";
    assert!(has_change(command, Filter::default(), "web   Running   «50m→100m»"));
}

#[test]
fn a_change_that_a_pattern_depends_on_is_reported() {
    let compile = |source| Some(Pattern::new(source, false).unwrap());
    let (row, json) = ("web   Up «4→5» minutes", "\"state\": \"ok\",\n\"updated_at\": \"2027-01-08T10:00:«00→10»Z\"");
    for (source, template, expected) in [("Up 5", row, true), (r"Up \d", row, true), ("web.*", row, false)] {
        assert_eq!(has_change("", Filter { pattern: compile(source), ..Filter::default() }, template), expected);
        assert_eq!(has_change("", Filter { until: compile(source), ..Filter::default() }, template), expected);
    }
    assert!(has_change("", Filter { exclude: compile("Up 4"), ..Filter::default() }, row));
    assert!(has_change("", Filter { pattern: compile("updated_at"), ..Filter::default() }, json));
}

#[test]
fn the_new_line_of_a_log_that_scrolled_is_reported() {
    let filter = Filter { pattern: Some(Pattern::new("refused", false).unwrap()), ..Filter::default() };
    let (before, after) = ("refused at 10:00:01\nretried at 10:00:02", "retried at 10:00:02\nrefused at 10:00:03");
    assert_eq!(list_reported_lines("./recent", filter, before, after), ["refused at 10:00:03"]);
}

#[test]
fn a_baseline_without_keys_is_compared_exactly() {
    let run = collect_run("", &Arc::default(), "web   Up 4 minutes");
    assert_eq!(run.fingerprints, [(xxhash_rust::xxh3::xxh3_64(b"web   Up 4 minutes"), true)]);
    assert_eq!(undo_time_changes((&run.fingerprints, &[]), (&run.fingerprints, &run.line_keys)), run.fingerprints);
}

#[test]
fn arbitrary_output_never_panics_and_never_differs_from_itself() {
    let parts = " ;  ;\t;\n;AGE;Up ;5m; ago;3;分钟;前;10:00:00;2027-01-08;Jan ;:;-;│;Running;uptime: ;99999999999999999999;é;\"time\":;.;年";
    let parts = Vec::from_iter(parts.split(';'));
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let text: String = (0..random.usize(..24)).map(|_| parts[random.usize(..parts.len())]).collect();
        assert_eq!(list_reported_lines("", Filter::default(), &text, &text), [""; 0], "{text:?}");
    }
}
