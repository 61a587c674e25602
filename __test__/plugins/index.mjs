/** The URL of a plugin in this directory, for the `plugins` option of `startHost`. */
export const getPluginUrl = (name) => new URL(`${name}.mjs`, import.meta.url)
