export const Upstreams = () => null;
