# The single-file host nests the directory picker where its `workspace-controller` row cannot import it, and the web UI
# waits for that row indefinitely. Evaluating `disabled` registers a resolve hook for the picker, and returns false.
- id: workspace-controller
  disabled: !!js |-
    (() => {
      const picker = '@deepseek-ai/dsh-host-directory-picker'
      const parentURL = `file:///snapshot/node/node_modules/@deepseek-ai/dsh/node_modules/${picker}-browse/lib/index.js`
      globalThis.directoryPickerResolver ??= process.getBuiltinModule('node:module').registerHooks({
        resolve: (name, context, resolve) => resolve(name, name === picker ? { ...context, parentURL } : context),
      })
      return false
    })()
