mod against_node;
mod examples;
mod generate;
mod user_patterns;
