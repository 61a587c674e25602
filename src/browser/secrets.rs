//! Values typed into password fields, which are masked wherever the page repeats them.

use std::borrow::Cow;

use url::Url;

use crate::text::secrets::mask_secrets;

pub(super) const MASK: &str = "••••••";
/// Masking a shorter value would also hide ordinary words and numbers.
const MIN_SECRET_BYTES: usize = 6;
const MAX_ENCODINGS: usize = 256;

#[derive(Default)]
pub(crate) struct Secrets(Vec<String>);

impl Secrets {
    pub(crate) fn add(&mut self, secret: &str) {
        if secret.len() < MIN_SECRET_BYTES {
            return;
        }
        let form_encoded: String = form_urlencoded::byte_serialize(secret.as_bytes()).collect();
        // Each URL encoder leaves a different set of characters unescaped.
        let encode_for_url = |unescaped: &str| {
            let unescape = |url: String, byte| url.replace(&format!("%{byte:02X}"), &char::from(byte).to_string());
            unescaped.bytes().fold(form_encoded.replace('+', "%20"), unescape)
        };
        let url_encoded = ["", "!~()", "!~'()", "!~'();/?:@&=+$,#", "!~();/?:@&=+$,[]^`{|}\\%"].map(encode_for_url);
        let json = serde_json::json!(secret).to_string();
        let forms = [secret, &form_encoded, &json[1..json.len() - 1]];
        for encoding in forms.into_iter().chain(url_encoded.iter().map(String::as_str)) {
            self.0.retain(|known| known != encoding);
            self.0.insert(0, encoding.into());
        }
        self.0.truncate(MAX_ENCODINGS);
    }

    /// Also masks the secrets that are recognized in any text.
    pub(crate) fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let text = mask_secrets(text);
        let mut matches: Vec<_> = self.0.iter().filter(|secret| text.contains(*secret)).collect();
        // Longest first, because one secret can be a prefix of another.
        matches.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        matches.into_iter().fold(text, |text, secret| text.replace(secret, MASK).into())
    }
}

pub(super) fn strip_credentials(text: &str) -> String {
    let Some(mut url) = Url::parse(text).ok().filter(|url| url.authority().contains('@')) else {
        return text.into();
    };
    // These fail only for a URL that cannot have credentials.
    let _ = (url.set_username(""), url.set_password(None));
    url.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_as_typed_in_a_url_and_in_json() {
        let mut secrets = Secrets::default();
        ["密 \"码\"!", "hunter2", "hunter2-b", "e1"].into_iter().for_each(|secret| secrets.add(secret));
        let text = r#"密 "码"! ?p=%E5%AF%86+%22%E7%A0%81%22%21 value="密 \"码\"!" hunter2-b [e1]"#;
        assert_eq!(secrets.mask(text), format!(r#"{MASK} ?p={MASK} value="{MASK}" {MASK} [e1]"#));
        secrets.add("p@ss word!");
        assert_eq!(secrets.mask("p%40ss%20word! p@ss%20word! p%40ss+word%21"), [MASK; 3].join(" "));
    }
}
