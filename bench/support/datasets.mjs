// Public data sets, fetched at a fixed commit into .host/. Only their development parts are checked out.
import { existsSync, mkdirSync, renameSync, rmSync } from 'node:fs'
import { resolveProjectPath, runProgram } from '../../scripts/lib/project.mjs'

export const LOGHUB_SYSTEMS = ['Apache', 'BGL', 'Hadoop', 'HDFS', 'Linux', 'OpenSSH', 'Spark', 'Zookeeper']

const DATASETS = {
  loghub: { repository: 'logpai/loghub', commit: 'dd61d0952749ee7963bde24220d1be5ede023033', paths: LOGHUB_SYSTEMS },
  logdx: { repository: 'eyuansu62/LogDx', commit: 'a55d03f6ce1890944afc2189797da61be923c367', paths: ['cases/dev'] },
}

/** Returns the directory of `loghub` or `logdx`. */
export function fetchDataset(name) {
  const { repository, commit, paths } = DATASETS[name]
  const directory = resolveProjectPath('.host', 'data', name)
  if (existsSync(directory)) return directory
  const partial = `${directory}.partial`
  rmSync(partial, { recursive: true, force: true })
  mkdirSync(partial, { recursive: true })
  const runGit = (...args) => runProgram('git', ['-C', partial, ...args])
  runGit('init', '--quiet')
  runGit('fetch', '--quiet', '--depth=1', `https://github.com/${repository}`, commit)
  runGit('-c', 'core.autocrlf=false', 'checkout', '--quiet', commit, '--', ...paths)
  renameSync(partial, directory)
  return directory
}
