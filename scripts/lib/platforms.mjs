// The platforms that the addon is built for, by Node's name for each.
export const PLATFORMS = {
  'linux-x64': { target: 'x86_64-unknown-linux-gnu', library: 'libdsh_watch.so' },
  'linux-arm64': { target: 'aarch64-unknown-linux-gnu', library: 'libdsh_watch.so' },
  'darwin-arm64': { target: 'aarch64-apple-darwin', library: 'libdsh_watch.dylib' },
  'darwin-x64': { target: 'x86_64-apple-darwin', library: 'libdsh_watch.dylib' },
  'win32-x64': { target: 'x86_64-pc-windows-msvc', library: 'dsh_watch.dll', suffix: '.exe' },
}

export const currentPlatform = `${process.platform}-${process.arch}`

/** The host itself needs glibc 2.28. */
export const GLIBC_MINOR = 28
