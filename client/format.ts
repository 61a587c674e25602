// Times and numbers in the viewer's language, which the host puts on the document.

const UNITS = [
  ['day', 86_400],
  ['hour', 3600],
  ['minute', 60],
] as const

const getLanguage = (): string | undefined => document.documentElement.lang || undefined

export function formatRelativeTime(time: number): string {
  const seconds = (time - Date.now()) / 1000
  const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size * 1.5) ?? ['second', 1]
  return new Intl.RelativeTimeFormat(getLanguage()).format(Math.round(seconds / size) || -0, unit)
}

export const formatAbsoluteTime = (time: number): string => new Date(time).toLocaleString(getLanguage())

export const formatCount = (number: number): string => number.toLocaleString(getLanguage())
