/** Why an element cannot be acted on. `kind` is a variant of `ActionabilityError` in error.rs. */
class ActionabilityError {
  /** @param {string} kind @param {string} [detail] */
  constructor(kind, detail) {
    this.kind = kind
    this.detail = detail
  }
}
