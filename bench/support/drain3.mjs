// Drain3, the usual template miner, with its defaults and its example's masks.
import { execFileSync } from 'node:child_process'
import { existsSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { resolveProjectPath, runProgram } from '../../scripts/lib/project.mjs'

/** Reads lines on standard input. Prints the index of the first line of each cluster, and the CPU time. */
const DRAIN3_PROGRAM = String.raw`
import json, sys, time
from drain3 import TemplateMiner
from drain3.masking import MaskingInstruction
from drain3.template_miner_config import TemplateMinerConfig
config = TemplateMinerConfig()
masks = {"ID": r"([0-9a-f]{2,}:){3,}[0-9a-f]{2,}", "IP": r"\d{1,3}(\.\d{1,3}){3}", "HEX": r"0x[0-9a-fA-F]+", "NUM": r"[-+]?\d+"}
config.masking_instructions = [MaskingInstruction(rf"(?<![A-Za-z0-9]){regex}(?![A-Za-z0-9])", name) for name, regex in masks.items()]
miner, lines, start = TemplateMiner(config=config), sys.stdin.read().splitlines(), time.process_time()
indices = [index for index, line in enumerate(lines) if miner.add_log_message(line)["change_type"] == "cluster_created"]
json.dump({"indices": indices, "seconds": time.process_time() - start}, sys.stdout)
`

/** Returns `{indices, seconds}`. */
export function runDrain3(lines) {
  const directory = resolveProjectPath('.host', 'drain3')
  const python = join(directory, process.platform === 'win32' ? 'Scripts' : 'bin', 'python')
  if (!existsSync(join(directory, 'installed'))) {
    runProgram('python3', ['-m', 'venv', directory])
    runProgram(python, ['-m', 'pip', 'install', '--quiet', 'drain3==0.9.11'])
    writeFileSync(join(directory, 'installed'), '')
  }
  return JSON.parse(execFileSync(python, ['-c', DRAIN3_PROGRAM], { input: lines.join('\n') }))
}
