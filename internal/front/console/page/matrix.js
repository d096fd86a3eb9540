export const Matrix = () => null;
