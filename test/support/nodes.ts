/** A Node for timelines of a few lines. */
export function node(
  name,
  { uid = `uid-${name}`, ready = true, labels = {}, spec = {}, info = {}, metadata = {} } = {},
) {
  return {
    kind: 'Node',
    metadata: { name, uid, resourceVersion: '1', labels: { 'kubernetes.io/os': 'linux', ...labels }, ...metadata },
    spec,
    status: {
      conditions: [{ type: 'Ready', status: ready ? 'True' : 'False' }],
      nodeInfo: { kubeletVersion: 'v1', osImage: 'Linux 1', kernelVersion: '6.1', bootID: 'boot', ...info },
    },
  };
}
