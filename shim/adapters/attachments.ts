// The host's store for images.
import { readFile } from 'node:fs/promises'
import { basename } from 'node:path'
import type { Attachments } from '#generated'
import type { Context } from '../host/types.js'

export const createAttachmentsAdapter = (root: Context): Attachments => ({
  saveImage: async (path) =>
    root.get('attachments')?.saveImage({ data: await readFile(path), mediaType: 'image/png', name: basename(path) }) ??
    null,
})
