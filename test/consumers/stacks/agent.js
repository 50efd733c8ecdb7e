// Stands where a monitoring agent would, in NODE_OPTIONS.
console.error('Agent loaded');
