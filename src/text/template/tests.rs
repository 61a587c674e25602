use super::*;

fn generate_word(random: &mut fastrand::Rng) -> String {
    (0..8).map(|_| random.char('g'..='z')).collect()
}

fn group_lines<S: AsRef<str>>(lines: impl IntoIterator<Item = S>) -> Vec<TemplateRow> {
    let mut grouper = TemplateGrouper::default();
    lines.into_iter().for_each(|line| grouper.push_line(line.as_ref(), 1));
    grouper.into_rows()
}

#[test]
fn variable_parts_do_not_change_the_id() {
    for (first, second) in [
        ("2027-01-02T15:04:05Z ERROR took 12 ms", "2027-11-22T01:00:00Z ERROR took 1.5 s"),
        ("Mon Jan  2 15:04:05 sshd[1]: from 10.0.0.1:22", "Tue Feb 13 01:00:00 sshd[977]: from 192.168.1.20:5"),
        ("cannot open /var/log/app.log: denied", r"cannot open \Users\me\out.txt: denied"),
        ("object deadbeef at 0x7f00 is gone", "object 0a1b2c3d at 0xffff is gone"),
        ("link aa:bb:0c:dd:ee:ff down", "link 00:11:22:33:44:5f down"),
        ("E0102 15:04:05.1 sync failed", "E0203 01:00:00.2 sync failed"),
        ("ERROR 4711 --- order ORD-123 lost", "ERROR 52 --- order ORD-977 lost"),
        ("charge ch_haGazgGVHW was declined", "charge ch_3Nq8xTbLw0 was declined"),
        ("session XkQpWzLmNbVcRtYuHgFd expired", "session 7kQpWzLmNb2cRtYuHgFd expired"),
        (r#"{"msg":"x","stack":"TypeError: y\n    at f"}"#, r#"{"msg":"x","stack":"TypeError: y\n    at g"}"#),
        ("worker 0 failed", "worker 1 failed"),
        ("cannot decode 12 frames", "cannot decode 13 frames"),
        ("用户123登录失败，耗时5秒", "用户98765登录失败，耗时17秒"),
        ("读取/data/甲.txt失败", "读取/srv/b.log失败"),
        (r#"1.2.3.4 - - "GET /a?x=y HTTP/1.1" 200 512"#, r#"5.6.7.8 - - "GET /b HTTP/1.1" 200 404"#),
        (r#"{"level":50,"user":"ann","msg":"lost 1"}"#, r#"{"level":50,"user":"bob","tags":["x"],"msg":"lost 2"}"#),
        (r#"{"msg":"连接失败"}"#, r#"{"msg": "\u8fde\u63a5\u5931\u8d25"}"#),
        (r#"level=warn user=ann msg="slow query""#, r#"level=warn user=bob msg="slow query" table=orders"#),
    ] {
        assert_eq!(TemplateId::from_line(first), TemplateId::from_line(second), "{first}");
    }
}

#[test]
fn words_and_codes_change_the_id() {
    for (line, first, second) in [
        ("connection to database {}", "refused", "restored"),
        ("request ended with status {}", "200", "500"),
        ("exited with code {}", "0", "137"),
        ("worker exited with {}", "0", "1"),
        ("done statusCode={} in 5 ms", "200", "503"),
        ("src/a.ts(1,2): error {}: bad type", "TS2322", "TS2345"),
        ("error[{}]: bad type", "E0308", "E0599"),
        (r#"1.2.3.4 - - "GET /a HTTP/1.1" {} 512"#, "200", "500"),
        ("GET /a {} 1.2 ms", "200", "404"),
        ("Response {} from api", "200", "503"),
        ("install ended with error {}", "0x80070005", "0x80070070"),
        ("connect failed with error {}", "10060", "10061"),
        ("tests: 3 passed, {} failed", "0", "2"),
        ("Found {} errors.", "0", "2"),
        ("web : ok=4 failed={} skipped=1", "0", "1"),
        ("Tests run: 4, Failures: {}, Skipped: 0", "0", "1"),
        ("{} adds numbers", "✓", "✗"),
        ("carry flag.....1 {}....0", "set", "clear"),
        ("at com.s3.{}: 1", "NoKeyException", "AccessException"),
        ("第3次{}", "连接失败", "连接成功"),
        ("请求结束，状态码：{}", "200", "500"),
        (r#"{"level":{},"msg":"done"}"#, "30", "50"),
        (r#"web-1 | {"res":{"statusCode":{}},"msg":"done"}"#, "200", "500"),
        (r#"{"err":{"type":"{}"},"msg":"failed"}"#, "TypeError", "RangeError"),
        (r#"{"state":"{}"}"#, "up", "down"),
        (r#"level=error msg=failed err="{}""#, "no route", "disk full"),
        ("call of {} failed", "db_getURLFromCache", "db_putURLInCache"),
        ("call of {} failed", "err_HTTPSConn", "err_SMTPSConn"),
        ("call of {} failed", "getXMLHttpRequestById", "putXMLHttpRequestById"),
        (r#"{"message":"failed","stack_trace":"java.lang.{}\n\tat a.B.c"}"#, "NullPointerException", "IOException"),
        (r#"{"msg":"failed","stack":"a.Wrapper\n\tat a.B.c\nCaused by: {}\n\tat d"}"#, "a.Timeout", "a.Deadlock"),
        (r#"{"msg":"failed","exc_info":"Traceback (most recent call last):\n  f()\n{}: 1"}"#, "KeyError", "OSError"),
        ("level=error msg=disk is {}", "full", "slow"),
    ] {
        let get_id = |value| TemplateId::from_line(&line.replacen("{}", value, 1));
        assert_ne!(get_id(first), get_id(second), "{line}");
    }
}

#[test]
fn ids_are_pinned_to_the_template_version() {
    let lines = ["ERROR disk full", "状态码 500", r#"{"level":50,"msg":"lost"}"#];
    assert_eq!(
        (TEMPLATE_VERSION, lines.map(|line| TemplateId::from_line(line).to_string()).join(" ")),
        (3, "bzza0w q3sdsv ptext0".into())
    );
}

#[test]
fn any_line_matches_the_text_form_of_its_id() {
    let parts = ["{", "}", "\"", "\\", ":", "=", " ", ".", "/", "é", "字", "✓", "，", "1", "a", "msg", "level", "\\u"];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let body: String = (0..random.usize(..14)).map(|_| parts[random.usize(..parts.len())]).collect();
        let line = ["{}", r#"{"msg":"{}"}"#, "level=a msg={}"][random.usize(..3)].replace("{}", &body);
        let id: TemplateId = format!("#{}", TemplateId::from_line(&line)).parse().unwrap();
        assert!(id.matches_line(&line) && !id.matches_line("an unrelated message"), "{line}");
    }
    assert!(["", "abc", "123456", "abcdefg", "abcde!"].iter().all(|text| text.parse::<TemplateId>().is_err()));
}

#[test]
fn six_different_words_make_a_wildcard() {
    let lines = ["ann", "bob", "cy", "dora", "eli", "flo"].map(|user| format!("Invalid user {user} from 10.0.0.1"));
    assert_eq!(group_lines(&lines[..5]).len(), 5);
    let [row] = &group_lines(&lines)[..] else { panic!("expected one row") };
    assert_eq!((row.count, row.example.get_line()), (6, lines[0].as_str()));
    let id: TemplateId = row.id.to_string().parse().unwrap();
    assert!(id.matches_line("Invalid user zoe from 10.9.9.9") && !id.matches_line("Valid user zoe from 10.9.9.9"));
}

#[test]
fn codes_failures_and_chinese_sentences_never_become_wildcards() {
    for values in [
        ["200", "301", "401", "404", "500", "503"],
        ["EPIPE", "ENOENT", "EACCES", "EBUSY", "EMFILE", "ENOSPC"],
        ["TypeError", "KeyError", "OSError", "NameError", "IOError", "ValueError"],
        ["磁盘已满", "连接断开", "服务启动", "缓存命中", "任务完成", "配置更新"],
    ] {
        assert_eq!(group_lines(values.map(|value| format!("app request status {value}"))).len(), 6, "{values:?}");
    }
}

#[test]
fn severity_follows_the_level_and_then_the_words() {
    for (line, expected) in [
        ("listening on port 80", Severity::Info),
        ("12:00:00 INFO retry failed", Severity::Warning),
        ("12:00:00 WARN caught IOException", Severity::Warning),
        ("3 passed, 0 failed", Severity::Info),
        ("2 failed, 0 errors", Severity::Error),
        ("upload failed: 0 bytes sent", Severity::Error),
        ("03-17 18:23:47.718  7801  4701 F libc    : stack guard overwritten", Severity::Fatal),
        ("03-17 18:23:47.718  7801  4701 D Power: acquire failed", Severity::Warning),
        ("E/AudioFlinger( 12): no more tracks", Severity::Error),
        ("E0102 15:04:05.1 1 sync.go:7] lease is stale", Severity::Error),
        ("I think the upload failed", Severity::Error),
        ("connection refused", Severity::Error),
        ("GET /a 502 1 ms", Severity::Error),
        ("数据库连接失败", Severity::Error),
        (r#"{"level":60,"msg":"bye"}"#, Severity::Fatal),
        ("thread 'main' panicked at src/a.rs:1:1", Severity::Fatal),
    ] {
        assert_eq!(get_severity(line), expected, "{line}");
    }
}

#[test]
fn endless_templates_keep_the_severe_and_the_frequent_rows() {
    let (mut grouper, mut random) = (TemplateGrouper::new(64), fastrand::Rng::with_seed(2));
    for index in 0..6000 {
        grouper.push_line(&format!("ERROR {} {}", generate_word(&mut random), generate_word(&mut random)), 1);
        match index {
            3000 => grouper.push_line("FATAL disk full", 1),
            4000.. if random.bool() => grouper.push_line("ERROR pool exhausted", 1),
            _ => {}
        }
    }
    let rows = grouper.into_rows();
    let has_row = |line| rows.iter().any(|row| row.example.get_line() == line);
    assert!(rows.len() <= 64 && has_row("FATAL disk full") && has_row("ERROR pool exhausted"));
}

#[test]
fn a_rare_state_is_not_merged_into_a_wildcard() {
    let names = ["ann", "bob", "cy", "dora", "eli", "flo"];
    for state in ["lost", "down", "unreachable", "restored", "draining", "丢失", "断开"] {
        let rows = group_lines(names.iter().chain([&state]).map(|word| format!("INFO database connection {word}")));
        assert_eq!(rows.iter().map(|row| row.count).collect::<Vec<_>>(), [6, 1], "{state}");
    }
}

#[test]
fn a_syslog_header_ends_after_the_program_and_its_domain() {
    for tag in ["sshd[1]:", "Google Chrome Helper[33]:", "com.apple.xpc.launchd[1] (com.apple.WebContent.325):"] {
        let line = format!("Jul  3 17:42:40 MacBook-Pro {tag} Failed to load");
        assert_eq!(&line[header::find_header(&line).message_start..], "Failed to load");
    }
}
