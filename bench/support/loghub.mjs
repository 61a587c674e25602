// The samples of loghub, with its template labels.
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { fetchDataset } from './datasets.mjs'

export const ERROR_PATTERN = 'error|fail|fatal|warn|exception|denied|invalid'

export const isErrorLine = (line) => new RegExp(ERROR_PATTERN, 'i').test(line)

const readLines = (path) => readFileSync(path, 'utf8').trimEnd().split(/\r?\n/)

/** Returns `{path, lines, labels}`, with one `{id, template}` in `labels` for each line. */
export function readLoghubSample(system) {
  const path = join(fetchDataset('loghub'), system, `${system}_2k.log`)
  // The last two columns are the template's id and its text.
  const parseLabel = (row) => /.*,(?<id>E\d+),(?<template>.*)$/.exec(row).groups
  return { path, lines: readLines(path), labels: readLines(`${path}_structured.csv`).slice(1).map(parseLabel) }
}
