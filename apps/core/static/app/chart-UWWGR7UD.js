import{a}from"./chunk-XVHGV3TR.js";import"./chunk-BHWLHFNK.js";import"./chunk-2OUOCD2J.js";export{a as Chart};
